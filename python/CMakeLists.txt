# The wheel's native parts. pip builds this, through scikit-build-core.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# PyTorch's own CMake package would ask for all of CUDA, and only its headers are needed.
execute_process(COMMAND ${Python_EXECUTABLE} -c [[
import pathlib, torch
root = pathlib.Path(torch.__file__).parent
print(torch.__version__.partition("+")[0], int(torch.compiled_with_cxx11_abi()), root, sep=";")
]] OUTPUT_VARIABLE torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_VARIABLE why RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "keyway is built against the PyTorch that it will run with. Install PyTorch "
    "first, and pass --no-build-isolation to pip.\n${why}")
endif()
list(POP_FRONT torch torch_version torch_has_cxx11_abi torch_root)
if(torch_version VERSION_LESS 2.5 OR NOT torch_has_cxx11_abi)
  message(FATAL_ERROR "keyway cannot serve PyTorch ${torch_version}. It needs 2.5 or later with the "
    "C++11 ABI, which PyPI's wheels have from 2.7 on.")
endif()
# conda-forge keeps the headers in the environment's own folder.
find_path(torch_include ATen/record_function.h NO_CACHE NO_DEFAULT_PATH REQUIRED
  PATHS ${torch_root}/include ${torch_root}/../../../../include)

nanobind_add_module(_native NB_DOMAIN keyway native/native_module.cpp)
target_compile_definitions(_native PRIVATE KEYWAY_TORCH_VERSION="${torch_version}")
target_link_libraries(_native PRIVATE keyway_shared)

file(GLOB adapter CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/profiler_plugin/torch/*.cpp)
nanobind_add_module(_torch NB_DOMAIN keyway NOMINSIZE NOSTRIP LTO ${adapter} native/interpreter_frames.c
  native/python_stacks.cpp native/torch_module.cpp)
keyway_compile_as_one(_torch)
target_compile_features(_torch PRIVATE cxx_std_20)
# PyTorch's releases are built with NDEBUG, and its headers must agree.
target_compile_definitions(_torch PRIVATE NDEBUG)
target_include_directories(_torch SYSTEM PRIVATE ${torch_include})
target_link_libraries(_torch PRIVATE keyway_shared ${torch_root}/lib/libtorch_cpu.so
  ${torch_root}/lib/libc10.so)

set(targets _native _torch keyway_shared keyway_keyway-trace)
foreach(target IN LISTS targets)
  # --disable-new-dtags writes DT_RPATH instead of DT_RUNPATH, so that the Python interpreter's own
  # search path applies too. Otherwise the system's libstdc++ would be loaded first, and may be too
  # old for a PyTorch from conda-forge.
  target_link_options(${target} PRIVATE LINKER:--as-needed,--disable-new-dtags)
endforeach()
set_target_properties(${targets} PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS ${targets} RUNTIME DESTINATION keyway COMPONENT wheel
  LIBRARY DESTINATION keyway COMPONENT wheel NAMELINK_SKIP)
# A wheel cannot hold a symbolic link, so the name that -lkeyway looks for is a linker script.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/libkeyway.so "INPUT(libkeyway.so.${abi})\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libkeyway.so DESTINATION keyway COMPONENT wheel)
install(FILES _keyway_follow.py keyway.pth DESTINATION . COMPONENT wheel)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/profiler_plugin/usdt/scripts DESTINATION keyway
  COMPONENT wheel)

# If Abseil or simdjson is a shared library, the wheel brings it along.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES LIBRARIES $<TARGET_FILE:keyway_shared>
    EXECUTABLES $<TARGET_FILE:keyway_keyway-trace>
    PRE_INCLUDE_REGEXES "^lib(absl_|simdjson)" PRE_EXCLUDE_REGEXES "."
    RESOLVED_DEPENDENCIES_VAR libraries)
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE ${library} ${CMAKE_INSTALL_PREFIX}/keyway/${name})
  endforeach()
]] COMPONENT wheel)
