# A project that uses keyway. run.sh builds it in each of the three ways.

cmake_minimum_required(VERSION 3.24)
project(consumer CXX)

if(WAY STREQUAL find_package)
  find_package(keyway 0.3 REQUIRED)
elseif(WAY STREQUAL FetchContent)
  include(FetchContent)
  FetchContent_Declare(keyway GIT_REPOSITORY file://${KEYWAY} GIT_TAG ${COMMIT})
  FetchContent_MakeAvailable(keyway)
else()
  add_subdirectory(${KEYWAY} keyway)
endif()

# keyway comes in through a static library, where a linker would drop what nothing refers to.
function(program name)
  add_library(${name}_framework STATIC framework.cpp)
  target_link_libraries(${name}_framework PRIVATE ${ARGN})
  target_compile_options(${name}_framework PRIVATE -fno-exceptions -fno-rtti)
  add_executable(${name} main.cpp)
  target_link_libraries(${name} PRIVATE ${name}_framework)
  target_link_options(${name} PRIVATE LINKER:--gc-sections)
endfunction()

program(probed keyway::dispatcher keyway::usdt)
program(profiled keyway::dispatcher keyway::profiler keyway::usdt keyway::cupti)
program(shared keyway::shared)

add_executable(smallest ../fast_path/smallest.cpp)
target_link_libraries(smallest PRIVATE keyway::dispatcher)

add_executable(reader reader.cpp)
target_link_libraries(reader PRIVATE keyway::trace_reader keyway::shared)

add_library(plugin MODULE framework.cpp)
target_link_libraries(plugin PRIVATE keyway::headers)

add_library(ops STATIC)
target_link_libraries(ops PUBLIC keyway::bring_up keyway::profiler_c_api)
keyway_ops(ops SCHEMAS ops.txt TYPES Count=unsigned VALUES many=7 SHARDS 2)
add_executable(generated generated.cpp)
target_link_libraries(generated PRIVATE ops)
