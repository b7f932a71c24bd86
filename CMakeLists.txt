# The same libraries as the Bazel build, from the same folders. See docs/building.md.

cmake_minimum_required(VERSION 3.24...3.31)

file(STRINGS dispatcher/version.h version REGEX "^#define KEYWAY_VERSION_")
string(REGEX MATCHALL "[0-9]+" version "${version}")
list(JOIN version . version)
project(keyway VERSION ${version} LANGUAGES C CXX)

option(KEYWAY_INSTALL "Install keyway's libraries, headers and CMake package" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(GNUInstallDirs)

# These hold for this folder alone, whatever the enclosing project uses.
set(BUILD_SHARED_LIBS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET default)
if(NOT CMAKE_CXX_STANDARD OR CMAKE_CXX_STANDARD MATCHES "^(98|11|14)$")
  set(CMAKE_CXX_STANDARD 17)
endif()

# Offers keyway_NAME as keyway::NAME if Bazel has it as a public target, and otherwise as
# keyway::internal_NAME.
function(keyway_export name)
  set(offered ${name})
  if(NOT name MATCHES "^(bring_up|c_api|cupti|dispatcher|headers|keyway-gen|keyway-trace|nvtx|profiler|profiler_c_api|shared|trace_reader|usdt)$")
    set(offered internal_${name})
  endif()
  get_target_property(type keyway_${name} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(keyway::${offered} ALIAS keyway_${name})
  else()
    add_library(keyway::${offered} ALIAS keyway_${name})
  endif()
  set_target_properties(keyway_${name} PROPERTIES EXPORT_NAME ${offered})
  if(KEYWAY_INSTALL)
    install(TARGETS keyway_${name} EXPORT keywayTargets)
  elseif(NOT type STREQUAL INTERFACE_LIBRARY)
    set_target_properties(keyway_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

include(cmake/dependencies.cmake)

# Headers are included as keyway/<folder>/<file>.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/keyway)
foreach(folder dispatcher profiler_plugin python support)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/keyway/${folder}
    SYMBOLIC)
endforeach()

add_library(keyway_headers INTERFACE)
target_include_directories(keyway_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(keyway_headers INTERFACE cxx_std_17)
keyway_export(headers)

set(abseil absl::algorithm_container absl::base absl::bits absl::cleanup absl::fixed_array
  absl::function_ref absl::hash absl::inlined_vector absl::no_destructor absl::span absl::str_format absl::strings absl::symbolize)

# keyway's own files always have exceptions. With the third, GCC can compile Abseil's hash tables
# under UBSan. The last two make calls within position-independent code, and out of it, cheaper.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fexceptions;-frtti>"
  -fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute -fno-semantic-interposition -fno-plt)
add_compile_options(-ffunction-sections -fdata-sections)

# Compiles a target's files as one. That is about three times less work, since most of a file's
# time goes into the standard headers. GCC then takes each file for a header, and would warn of
# private types that a header shares.
function(keyway_compile_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# A static library of the files that match SOURCES and not EXCEPT. With SEPARATE, each file is an
# object of its own, so that a program links only those that it needs.
function(keyway_library name)
  cmake_parse_arguments(arg "SEPARATE" "EXCEPT" "SOURCES;DEPS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCEPT})
  endif()
  add_library(keyway_${name} STATIC ${sources})
  target_link_libraries(keyway_${name} PUBLIC keyway_headers PRIVATE ${arg_DEPS} ${abseil})
  if(arg_SEPARATE)
    set_target_properties(keyway_${name} PROPERTIES UNITY_BUILD OFF)
  else()
    keyway_compile_as_one(keyway_${name})
  endif()
  keyway_export(${name})
endfunction()

# A library that registers itself. Nothing refers to it, so the linker must be told to keep it.
function(keyway_linked_whole name archive)
  add_library(keyway_${name} INTERFACE)
  target_link_libraries(keyway_${name} INTERFACE
    "$<LINK_LIBRARY:WHOLE_ARCHIVE,$<TARGET_NAME:keyway_${archive}>>" keyway_dispatcher)
  keyway_export(${name})
endfunction()

keyway_library(support SEPARATE SOURCES support/*.cpp
  DEPS ${KEYWAY_BACKTRACE_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(keyway_support SYSTEM PRIVATE ${KEYWAY_BOOST_INCLUDE_DIRS})
target_compile_options(keyway_support PRIVATE -idirafter${KEYWAY_BACKTRACE_DIR})

keyway_library(error SOURCES dispatcher/base/error.cpp dispatcher/base/version.cpp)

# The dispatcher's layers, as in dispatcher/layers.bzl. Each links only the one before it.
set(layers base keys types values schema core events interpreter debug)
set(below keyway_error keyway_support)
foreach(layer IN LISTS layers)
  keyway_library(${layer} SOURCES dispatcher/${layer}/*.cpp EXCEPT "/(error|version)[.]cpp$"
    DEPS ${below})
  set(below keyway_${layer})
endforeach()
keyway_library(dispatcher SOURCES dispatcher/dispatch_trace.cpp DEPS keyway_debug)
# The trace defines core/trace_hook.h. With this, CMake names the archives twice, so a linker finds it.
target_link_libraries(keyway_core PRIVATE keyway_dispatcher)

# As in Bazel, what every program links is compiled for size, unless calls spend their time in it.
set(for_size $<$<NOT:$<CONFIG:Debug>>:-Os>)
foreach(name base keys types schema core interpreter debug dispatcher)
  target_compile_options(keyway_${name} PRIVATE ${for_size})
endforeach()
set_source_files_properties(dispatcher/core/boxed_call.cpp dispatcher/core/operator.cpp
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
file(GLOB small support/concat.cpp support/fork_handlers.cpp support/loaded_code.cpp
  support/own_descriptor.cpp support/quiet_write.cpp support/stack_trace.cpp support/symbols.cpp)
set_source_files_properties(${small} PROPERTIES COMPILE_OPTIONS ${for_size})
# A program keeps only the functions that it can reach, as under Bazel's -c opt.
target_link_options(keyway_dispatcher INTERFACE $<$<NOT:$<CONFIG:Debug>>:LINKER:--gc-sections>)

keyway_library(bring_up SOURCES dispatcher/bring_up/*.cpp DEPS keyway_dispatcher)
keyway_library(c_functions SOURCES dispatcher/c_api/*.cpp DEPS keyway_dispatcher)
keyway_linked_whole(c_api c_functions)
# A plugin that the program loads finds those functions in it.
target_link_options(keyway_c_api INTERFACE -rdynamic)

file(GLOB sources CONFIGURE_DEPENDS dispatcher/generator/*.cpp)
add_executable(keyway_keyway-gen ${sources})
target_link_libraries(keyway_keyway-gen PRIVATE keyway_schema ${abseil})
target_link_options(keyway_keyway-gen PRIVATE LINKER:--as-needed)
set_target_properties(keyway_keyway-gen PROPERTIES OUTPUT_NAME keyway-gen)
keyway_compile_as_one(keyway_keyway-gen)
keyway_export(keyway-gen)
include(cmake/keywayOps.cmake)

set(plugin profiler_plugin)
keyway_library(model SOURCES ${plugin}/model/*.cpp DEPS keyway_error keyway_support)
keyway_library(analysis SOURCES ${plugin}/analysis/*.cpp DEPS keyway_model)
keyway_library(explain SOURCES ${plugin}/explain/*.cpp DEPS keyway_analysis)
keyway_library(output SOURCES ${plugin}/output/*.cpp ${plugin}/output/*/*.cpp EXCEPT "/output/report/"
  DEPS keyway_explain ${KEYWAY_ZLIB})
set(report ${PROJECT_SOURCE_DIR}/${plugin}/output/report)
set(assets ${report}/report.html ${report}/report.css ${report}/report.js)
add_custom_command(OUTPUT assets.cxx COMMAND sh ${report}/embed.sh assets.cxx ${assets}
  DEPENDS ${report}/embed.sh ${assets} VERBATIM)
keyway_library(report SOURCES ${report}/*.cpp DEPS keyway_output)
target_sources(keyway_report PRIVATE ${PROJECT_BINARY_DIR}/assets.cxx)
keyway_library(recorder SOURCES ${plugin}/recorder/*.cpp DEPS keyway_dispatcher keyway_model)
keyway_library(assemble SOURCES ${plugin}/assemble/*.cpp DEPS keyway_recorder keyway_analysis)
keyway_library(session SOURCES ${plugin}/session/*.cpp DEPS keyway_assemble keyway_output)
keyway_library(crash SOURCES ${plugin}/crash/*.cpp DEPS keyway_session)
keyway_library(capture SOURCES ${plugin}/capture/*.cpp DEPS keyway_crash keyway_report)
keyway_linked_whole(profiler capture)
keyway_library(c_sessions SOURCES ${plugin}/c_api/*.cpp DEPS keyway_profiler keyway_c_api)
keyway_linked_whole(profiler_c_api c_sessions)
target_link_libraries(keyway_profiler_c_api INTERFACE keyway_profiler keyway_c_api)

keyway_library(probes SOURCES ${plugin}/usdt/*.cpp DEPS keyway_dispatcher)
keyway_linked_whole(usdt probes)

if(KEYWAY_CUDA_INCLUDE_DIRS)
  keyway_library(cuda_tracer SOURCES ${plugin}/cupti/*.cpp EXCEPT "/no_toolkit[.]cpp$"
    DEPS keyway_profiler)
  target_include_directories(keyway_cuda_tracer SYSTEM PRIVATE ${KEYWAY_CUDA_INCLUDE_DIRS})
  target_compile_definitions(keyway_cuda_tracer PRIVATE KEYWAY_CUPTI_DIR="${KEYWAY_CUPTI_DIR}")
else()
  keyway_library(cuda_tracer SOURCES ${plugin}/cupti/no_toolkit.cpp DEPS keyway_profiler)
endif()
keyway_linked_whole(cupti cuda_tracer)

keyway_library(nvtx_ranges SOURCES ${plugin}/nvtx/*.cpp DEPS keyway_dispatcher ${CMAKE_DL_LIBS})
target_include_directories(keyway_nvtx_ranges SYSTEM PRIVATE ${KEYWAY_CUDA_INCLUDE_DIRS})
keyway_linked_whole(nvtx nvtx_ranges)

keyway_library(trace_reader SOURCES ${plugin}/trace_reader/*.cpp
  DEPS keyway_output ${KEYWAY_SIMDJSON} ${KEYWAY_ZLIB})

# libkeyway.so is made of the objects of these, so that nothing is compiled twice.
set(parts support error ${layers} dispatcher model analysis explain output report recorder assemble
  session crash capture probes cuda_tracer nvtx_ranges bring_up c_functions c_sessions)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:keyway_\\0>" OUTPUT_VARIABLE objects)
add_library(keyway_shared SHARED ${objects})
target_link_libraries(keyway_shared PUBLIC keyway_headers
  PRIVATE ${abseil} ${KEYWAY_ZLIB} ${KEYWAY_BACKTRACE_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(keyway_shared PRIVATE
  LINKER:--version-script=${PROJECT_SOURCE_DIR}/bazel/exports.lds
  LINKER:--as-needed,-Bsymbolic-functions,-z,nodelete)
keyway_export(shared)

file(GLOB sources CONFIGURE_DEPENDS ${plugin}/cli/*.cpp)
add_executable(keyway_keyway-trace ${sources})
target_link_libraries(keyway_keyway-trace PRIVATE keyway_trace_reader keyway_report Threads::Threads ${abseil})
target_include_directories(keyway_keyway-trace SYSTEM PRIVATE ${KEYWAY_CLI11_INCLUDE_DIR})
target_link_options(keyway_keyway-trace PRIVATE LINKER:--as-needed)
keyway_compile_as_one(keyway_keyway-trace)
keyway_export(keyway-trace)

file(STRINGS dispatcher/version.h abi REGEX "^#define KEYWAY_ABI_VERSION ")
string(REGEX MATCH "[0-9]+" abi "${abi}")
set_target_properties(keyway_shared PROPERTIES OUTPUT_NAME keyway SOVERSION ${abi} LINKER_LANGUAGE CXX)
set_target_properties(keyway_keyway-trace PROPERTIES OUTPUT_NAME keyway-trace)

if(SKBUILD)
  add_subdirectory(python)
endif()

if(KEYWAY_INSTALL)
  set_target_properties(keyway_shared keyway_keyway-gen keyway_keyway-trace
    PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  # The public headers, and all that they include.
  file(GLOB pending CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} dispatcher/*.h ${plugin}/*.h)
  set(headers)
  while(pending)
    list(POP_FRONT pending header)
    list(APPEND headers ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/keyway/${folder})
    file(STRINGS ${header} included REGEX "^#include \"keyway/")
    list(TRANSFORM included REPLACE "^#include \"keyway/([^\"]*).*" "\\1")
    list(APPEND pending ${included})
    list(REMOVE_ITEM pending ${headers})
  endwhile()
  install(DIRECTORY ${plugin}/usdt/scripts DESTINATION ${CMAKE_INSTALL_DATADIR}/keyway)

  include(CMakePackageConfigHelpers)
  configure_file(cmake/keywayConfig.cmake.in keywayConfig.cmake @ONLY)
  write_basic_package_version_file(keywayConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  set(package ${CMAKE_INSTALL_LIBDIR}/cmake/keyway)
  install(FILES ${PROJECT_BINARY_DIR}/keywayConfig.cmake cmake/keywayOps.cmake
    ${PROJECT_BINARY_DIR}/keywayConfigVersion.cmake DESTINATION ${package})
  install(EXPORT keywayTargets NAMESPACE keyway:: DESTINATION ${package})
endif()
