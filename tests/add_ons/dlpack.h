/* The layout of a tensor in DLPack 1. A real program includes DLPack's own header. */

#ifndef KEYWAY_TESTS_ADD_ONS_DLPACK_H_
#define KEYWAY_TESTS_ADD_ONS_DLPACK_H_

#include <stdint.h> /* NOLINT(modernize-deprecated-headers) */

struct DLManagedTensorVersioned {
  uint32_t major, minor;
  void* context;
  void (*deleter)(struct DLManagedTensorVersioned* self);
  uint64_t flags;
  void* data;
  int32_t device_type, device_id;
  int32_t rank;
  uint8_t type_code, bits;
  uint16_t lanes;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

#endif /* KEYWAY_TESTS_ADD_ONS_DLPACK_H_ */
