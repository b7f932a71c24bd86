#ifndef CONSUMER_OPS_H_
#define CONSUMER_OPS_H_

#include "keyway/dispatcher/op.h"

inline constexpr auto kCpu = keyway::Key::Backend(0, "CPU");

struct Tensor {
  keyway::KeySet keys;
  int value;
};

template <>
struct keyway::ArgTraits<Tensor> {
  static constexpr const char* kName = "Tensor";
  static KeySet Keys(const Tensor& t) { return t.keys; }
};

inline keyway::Op<Tensor(const Tensor&, const Tensor&)> add{"nn::add"};

#endif  // CONSUMER_OPS_H_
