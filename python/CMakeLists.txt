# The wheel's native parts. pip builds this, through scikit-build-core.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# From Python 3.12 on, one module serves every version that has a GIL. One that has none gets a
# module of its own, whose import must not turn the GIL on and so change what is measured.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp ${PROJECT_SOURCE_DIR}/profiler_plugin/torch/*.cpp)
nanobind_add_module(_native STABLE_ABI FREE_THREADED NB_DOMAIN keyway NOMINSIZE NOSTRIP ${sources})
keyway_compile_as_one(_native)
target_link_libraries(_native PRIVATE keyway_shared)

set(targets _native keyway_shared keyway_keyway-trace)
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

# Abseil and simdjson are shared libraries only if their sources could not be downloaded. The wheel
# then brings them along.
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
