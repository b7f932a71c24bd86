# Finds keyway's dependencies. Each is the first of: a target that the enclosing project has, an
# installed package that is new enough, and the pinned upstream archive. A machine that cannot
# download the archives gets the same versions from conda-forge, as bazelw does.
#
# A wheel takes no installed package. It must not depend on the environment that it was built in,
# whose Abseil may be PyTorch's.
#
# It sets KEYWAY_SIMDJSON and KEYWAY_ZLIB to targets, KEYWAY_BOOST_INCLUDE_DIRS and
# KEYWAY_CLI11_INCLUDE_DIR to folders, and KEYWAY_PACKAGES to the lines with which an installed
# keyway finds them again. Abseil's targets are absl::*.

include(FetchContent)

macro(keyway_pin name path sha256)
  set(keyway_${name}_url https://github.com/${path})
  set(keyway_${name}_sha256 ${sha256})
endmacro()

keyway_pin(absl abseil/abseil-cpp/releases/download/20260107.1/abseil-cpp-20260107.1.tar.gz
  4314e2a7cbac89cac25a2f2322870f343d81579756ceff7f431803c2c9090195)
keyway_pin(zlib madler/zlib/releases/download/v1.3.2/zlib-1.3.2.tar.gz
  bb329a0a2cd0274d05519d61c667c062e06990d72e125ee2dfa8de64f0119d16)
keyway_pin(simdjson simdjson/simdjson/releases/download/v4.6.0/singleheader.zip
  3cdd9b9ede3a2c8f0b79b657125a2d64052d0e2cab01eade7735168ee0b570ab)
keyway_pin(cli11 CLIUtils/CLI11/archive/refs/tags/v2.6.2.tar.gz
  c6ea6b2e5608b3ea8617999bd5f47420c71b2ebdb8dc4767c1034d1da5785711)
keyway_pin(boost_config boostorg/config/archive/refs/tags/boost-1.90.0.tar.gz
  1390bd79fbf270e40cfe5ac6b899f4a9c4e47139b6e17b4c1f7f78822adaa9fc)
keyway_pin(boost_container_hash boostorg/container_hash/archive/refs/tags/boost-1.90.0.tar.gz
  415d6a01b2d8a07ab36dbf9e31a8fec6fa0e51185d1015a087c153de28cfaba5)
keyway_pin(boost_core boostorg/core/archive/refs/tags/boost-1.90.0.tar.gz
  0444b7741bcf20f80ff6a4d191a920f6aba92d26734c81fa481f8fd0a274b487)
keyway_pin(boost_predef boostorg/predef/archive/refs/tags/boost-1.90.0.tar.gz
  d9144eb3c7d965991e8798fc7e96d5ea862951bffcbdba0b8a23892fd5c99f7c)
keyway_pin(boost_stacktrace boostorg/stacktrace/archive/refs/tags/boost-1.90.0.tar.gz
  c61cfc71b39f0c50041087fe6693b28afc094637bf6cd9ba1ee029866d329c89)

# Unpacks a pinned archive, and sets `out` to its folder, or to "" if it cannot be downloaded.
# FETCHCONTENT_SOURCE_DIR_<NAME> names a copy to use instead.
function(keyway_unpack name out)
  set(${out} "" PARENT_SCOPE)
  string(TOUPPER ${name} upper)
  cmake_path(GET keyway_${name}_url FILENAME file)
  set(archive ${PROJECT_BINARY_DIR}/archives/${name}-${file})
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper} AND NOT EXISTS ${archive})
    if(KEYWAY_OFFLINE_PREFIX)
      return()
    endif()
    file(DOWNLOAD ${keyway_${name}_url} ${archive}.part STATUS status INACTIVITY_TIMEOUT 30)
    if(NOT status MATCHES "^0;")
      message(STATUS "keyway: cannot download ${keyway_${name}_url}: ${status}")
      return()
    endif()
    file(RENAME ${archive}.part ${archive})
  endif()
  FetchContent_Declare(${name} URL ${archive} URL_HASH SHA256=${keyway_${name}_sha256}
    SOURCE_SUBDIR only-unpack)
  FetchContent_MakeAvailable(${name})
  set(${out} ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Sets KEYWAY_OFFLINE_PREFIX to a conda-forge environment that has every dependency.
function(keyway_need_offline_prefix missing)
  if(EXISTS "${KEYWAY_OFFLINE_PREFIX}")
    return()
  endif()
  execute_process(COMMAND bash -c "source bazel/conda.sh && libraries_env"
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} RESULT_VARIABLE failed
    OUTPUT_VARIABLE prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    message(FATAL_ERROR "keyway needs ${missing}, which is not installed and cannot be downloaded. "
      "Install it and put its prefix in CMAKE_PREFIX_PATH, or install micromamba, mamba or conda.")
  endif()
  set(KEYWAY_OFFLINE_PREFIX ${prefix} CACHE INTERNAL "")
endfunction()

# Finds a package of at least this version. Abseil's and simdjson's own version files accept only
# the very version that is asked for, so this asks for none that exists, and reads what was on offer.
function(keyway_find_at_least name version)
  if(SKBUILD AND NOT ARGN)
    return()
  endif()
  if(${name}_DIR)
    set(hint HINTS ${${name}_DIR})
  endif()
  find_package(${name} 0.0.0.1 EXACT CONFIG QUIET ${hint} ${ARGN})
  foreach(found config IN ZIP_LISTS ${name}_CONSIDERED_VERSIONS ${name}_CONSIDERED_CONFIGS)
    if(found VERSION_GREATER_EQUAL version)
      cmake_path(GET config PARENT_PATH folder)
      set(${name}_DIR ${folder} CACHE PATH "" FORCE)
      find_package(${name} CONFIG REQUIRED GLOBAL)
      return()
    endif()
  endforeach()
endfunction()

# A library made of some C or C++ files of an archive.
function(keyway_vendored name folder)
  add_library(keyway_${name} STATIC ${ARGN})
  target_include_directories(keyway_${name} SYSTEM PUBLIC $<BUILD_INTERFACE:${folder}>)
  target_compile_features(keyway_${name} PRIVATE cxx_std_17)
  keyway_export(${name})
endfunction()

# Sets `out` to an include folder that has only `name` from `folder`. The rest of that may be the
# headers of another Abseil than the one that is linked.
function(keyway_only_headers name folder out)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/only_${name})
  file(CREATE_LINK ${folder}/${name} ${PROJECT_BINARY_DIR}/only_${name}/${name} SYMBOLIC)
  set(${out} ${PROJECT_BINARY_DIR}/only_${name} PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)
set(KEYWAY_PACKAGES "find_dependency(Threads)\n")

if(NOT TARGET absl::no_destructor)
  keyway_find_at_least(absl 20240722)
endif()
if(NOT TARGET absl::no_destructor)
  keyway_unpack(absl folder)
  if(folder)
    set(ABSL_ENABLE_INSTALL ${KEYWAY_INSTALL})
    if(NOT KEYWAY_INSTALL)
      set(unless_needed EXCLUDE_FROM_ALL)
    endif()
    add_subdirectory(${folder} abseil ${unless_needed})
  else()
    keyway_need_offline_prefix("Abseil 20240722 or later")
    keyway_find_at_least(absl 20240722 PATHS ${KEYWAY_OFFLINE_PREFIX} NO_DEFAULT_PATH)
  endif()
endif()
string(APPEND KEYWAY_PACKAGES
  "find_dependency(absl CONFIG HINTS \"${absl_DIR}\" \"\${CMAKE_CURRENT_LIST_DIR}/../absl\")\n")

set(KEYWAY_SIMDJSON simdjson::simdjson)
if(NOT TARGET simdjson::simdjson)
  keyway_find_at_least(simdjson 3.12)
endif()
if(NOT TARGET simdjson::simdjson)
  keyway_unpack(simdjson folder)
  if(folder)
    keyway_vendored(simdjson ${folder} ${folder}/simdjson.cpp)
    set(KEYWAY_SIMDJSON keyway_simdjson)
  else()
    keyway_need_offline_prefix("simdjson 3.12 or later")
    keyway_find_at_least(simdjson 3.12 PATHS ${KEYWAY_OFFLINE_PREFIX} NO_DEFAULT_PATH)
  endif()
endif()
if(TARGET simdjson::simdjson)
  string(APPEND KEYWAY_PACKAGES "find_dependency(simdjson CONFIG HINTS \"${simdjson_DIR}\")\n")
endif()

set(KEYWAY_ZLIB ZLIB::ZLIB)
if(KEYWAY_OFFLINE_PREFIX)
  set(ZLIB_ROOT ${KEYWAY_OFFLINE_PREFIX})  # Its zlib would hide the system's at run time.
endif()
if(NOT SKBUILD)
  find_package(ZLIB QUIET GLOBAL)
endif()
if(NOT TARGET ZLIB::ZLIB)
  keyway_unpack(zlib folder)
  if(folder)
    file(GLOB sources ${folder}/*.c)
    keyway_vendored(zlib ${folder} ${sources})
    target_compile_definitions(keyway_zlib PRIVATE HAVE_UNISTD_H)
    set(KEYWAY_ZLIB keyway_zlib)
  else()
    keyway_need_offline_prefix(zlib)
    set(ZLIB_ROOT ${KEYWAY_OFFLINE_PREFIX})
    find_package(ZLIB REQUIRED GLOBAL)
  endif()
endif()
if(TARGET ZLIB::ZLIB)
  cmake_path(GET ZLIB_INCLUDE_DIR PARENT_PATH zlib_prefix)
  string(APPEND KEYWAY_PACKAGES "list(APPEND ZLIB_ROOT \"${zlib_prefix}\")\nfind_dependency(ZLIB)\n")
endif()

# Boost.Stacktrace is used as headers alone, which not every package gives a CMake file.
find_path(KEYWAY_BOOST_DIR boost/stacktrace/safe_dump_to.hpp HINTS ${Boost_INCLUDE_DIRS} ${Boost_ROOT})
if(KEYWAY_BOOST_DIR)
  keyway_only_headers(boost ${KEYWAY_BOOST_DIR} KEYWAY_BOOST_INCLUDE_DIRS)
else()
  foreach(part config container_hash core predef stacktrace)
    keyway_unpack(boost_${part} folder)
    if(NOT folder)
      keyway_need_offline_prefix("Boost's headers")
      keyway_only_headers(boost ${KEYWAY_OFFLINE_PREFIX}/include KEYWAY_BOOST_INCLUDE_DIRS)
      break()
    endif()
    list(APPEND KEYWAY_BOOST_INCLUDE_DIRS ${folder}/include)
  endforeach()
endif()

# CLI11 is headers alone too. Only keyway-trace uses it. ExtraValidators.hpp came with version 2.6.
find_path(KEYWAY_CLI11_INCLUDE_DIR CLI/ExtraValidators.hpp)
if(NOT KEYWAY_CLI11_INCLUDE_DIR)
  keyway_unpack(cli11 folder)
  if(NOT folder)
    keyway_need_offline_prefix("CLI11 2.6 or later")
    set(folder ${KEYWAY_OFFLINE_PREFIX})
  endif()
  set(KEYWAY_CLI11_INCLUDE_DIR ${folder}/include)
endif()
keyway_only_headers(CLI ${KEYWAY_CLI11_INCLUDE_DIR} KEYWAY_CLI11_INCLUDE_DIR)

# Upstream libbacktrace has no releases and no CMake build, and GCC ships it ready-made.
execute_process(COMMAND gcc -print-file-name= OUTPUT_VARIABLE gcc_folder
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_library(KEYWAY_BACKTRACE_LIBRARY NAMES libbacktrace.a backtrace HINTS ${gcc_folder})
find_path(KEYWAY_BACKTRACE_DIR backtrace.h HINTS ${gcc_folder}/include)
if(NOT KEYWAY_BACKTRACE_LIBRARY OR NOT KEYWAY_BACKTRACE_DIR)
  message(FATAL_ERROR "keyway needs libbacktrace. Install it, or a g++ that comes with it.")
endif()

# Only CUDA's headers are needed, which find_package(CUDAToolkit) does not accept. They are looked for
# where Bazel looks. Without them keyway::cupti still builds, and says so when it is asked for a GPU.
set(cuda_roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH})
if(SKBUILD AND NOT cuda_roots)
  # pip has installed them for this build, unless it was told not to isolate that.
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import nvidia.cu13 as m; print(*m.__path__, sep=';')"
    OUTPUT_VARIABLE cuda_roots OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT cuda_roots)
  find_program(KEYWAY_NVCC nvcc)
  if(KEYWAY_NVCC)
    file(REAL_PATH ${KEYWAY_NVCC} nvcc)
    get_filename_component(cuda_roots ${nvcc}/../.. ABSOLUTE)
  endif()
  list(APPEND cuda_roots /usr/local/cuda)
endif()
set(cuda_places "")
foreach(root IN LISTS cuda_roots)
  list(APPEND cuda_places ${root} ${root}/extras/CUPTI ${root}/targets/x86_64-linux ${root}/targets/sbsa-linux)
endforeach()
find_path(KEYWAY_CUDA_INCLUDE_DIR cuda.h NO_DEFAULT_PATH HINTS ${cuda_places} PATH_SUFFIXES include)
find_path(KEYWAY_CUPTI_INCLUDE_DIR cupti.h NO_DEFAULT_PATH HINTS ${cuda_places} PATH_SUFFIXES include)
find_path(KEYWAY_CUPTI_DIR libcupti.so NO_DEFAULT_PATH HINTS ${cuda_places}
  PATH_SUFFIXES lib64 lib lib/${CMAKE_LIBRARY_ARCHITECTURE})
if(SKBUILD OR NOT KEYWAY_CUPTI_DIR)
  set(KEYWAY_CUPTI_DIR /usr/local/cuda/lib64)
endif()
set(KEYWAY_CUDA_INCLUDE_DIRS "")
if(KEYWAY_CUDA_INCLUDE_DIR AND KEYWAY_CUPTI_INCLUDE_DIR)
  file(STRINGS ${KEYWAY_CUDA_INCLUDE_DIR}/cuda.h is_recent REGEX "^#define CUDA_VERSION +1[2-9][0-9][0-9][0-9]")
  if(is_recent)
    set(KEYWAY_CUDA_INCLUDE_DIRS ${KEYWAY_CUPTI_INCLUDE_DIR} ${KEYWAY_CUDA_INCLUDE_DIR})
  endif()
endif()
if(KEYWAY_CUDA_INCLUDE_DIRS)
  message(STATUS "keyway: with GPU support, from ${KEYWAY_CUDA_INCLUDE_DIR}")
else()
  message(NOTICE "keyway: without GPU support. For that, set CUDA_HOME to a folder with the headers of CUDA 12 or 13.")
endif()
