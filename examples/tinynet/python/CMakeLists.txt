# tinynet as a Python module. It needs an installed keyway, and `pip install nanobind`.
#
#   cmake -S examples/tinynet/python -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   PYTHONPATH=build python -c 'import tinynet; print(tinynet.relu(tinynet.Tensor([2], [-1, 1])).values)'

cmake_minimum_required(VERSION 3.24...3.31)
project(tinynet CXX)

find_package(keyway REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(sources autograd cpu fused meta modes npu ops tensor)
list(TRANSFORM sources REPLACE ".+" "../\\0.cpp")
nanobind_add_module(tinynet module.cpp ${sources})
target_link_libraries(tinynet PRIVATE keyway::shared)

# The example includes its own headers as keyway/examples/tinynet/<file>.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/keyway/examples)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/.. ${PROJECT_BINARY_DIR}/include/keyway/examples/tinynet SYMBOLIC)
target_include_directories(tinynet PRIVATE ${PROJECT_BINARY_DIR}/include)
