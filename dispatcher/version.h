// The version of these headers. Every other header that needs the library includes this one.

#ifndef KEYWAY_DISPATCHER_VERSION_H_
#define KEYWAY_DISPATCHER_VERSION_H_

#include "keyway/dispatcher/base/require_cxx17.h"

#define KEYWAY_VERSION_MAJOR 0
#define KEYWAY_VERSION_MINOR 3
#define KEYWAY_VERSION_PATCH 0

// One number for #if: 1.2.3 is 10203.
#define KEYWAY_VERSION \
  (KEYWAY_VERSION_MAJOR * 10000 + KEYWAY_VERSION_MINOR * 100 + KEYWAY_VERSION_PATCH)

// Source code keeps working from release to release, but compiled code works only with a library of
// the same ABI version. With any other, it fails to link or to load, before any of it has run.
#define KEYWAY_ABI_VERSION 3

// The library defines this symbol for its own ABI version, and every binary refers to it. The name
// is written for whoever reads the loader's "undefined symbol" error.
#define KEYWAY_INTERNAL_ABI_SYMBOL                                          \
  KEYWAY_INTERNAL_PASTE(_built_for_keyway_ABI_version_, KEYWAY_ABI_VERSION, \
                        _so_rebuild_it_with_the_headers_of_the_keyway_in_use_)

// An inline namespace for the symbols whose layout compiled code relies on.
#define KEYWAY_INTERNAL_ABI_NAMESPACE KEYWAY_INTERNAL_PASTE(abi, KEYWAY_ABI_VERSION, )

#define KEYWAY_INTERNAL_PASTE(a, b, c) KEYWAY_INTERNAL_PASTE_EXPANDED(a, b, c)
#define KEYWAY_INTERNAL_PASTE_EXPANDED(a, b, c) a##b##c

namespace keyway::internal {

[[gnu::visibility("default")]] extern const char KEYWAY_INTERNAL_ABI_SYMBOL;

// Makes every binary refer to the ABI symbol. The loader resolves the address of data at load time,
// even under RTLD_LAZY. Where the toolchain knows `retain`, it stops --gc-sections from dropping
// the reference.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"
#if __has_attribute(retain)
[[gnu::retain]]
#endif
[[gnu::used]] static const char* const kAbiCheck = &KEYWAY_INTERNAL_ABI_SYMBOL;
#pragma GCC diagnostic pop

}  // namespace keyway::internal

#endif  // KEYWAY_DISPATCHER_VERSION_H_
