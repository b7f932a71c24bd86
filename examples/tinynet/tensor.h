// tinynet's keys and its tensor, and all that keyway needs to know about them.

#ifndef KEYWAY_EXAMPLES_TINYNET_TENSOR_H_
#define KEYWAY_EXAMPLES_TINYNET_TENSOR_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "keyway/dispatcher/op.h"

namespace tinynet {

inline constexpr auto kCpu = keyway::Key::Backend(0, "CPU");
inline constexpr auto kCuda = keyway::Key::Backend(1, "CUDA");
inline constexpr auto kMeta = keyway::Key::Backend(2, "Meta");  // Shapes, and no data.
inline constexpr auto kNpu = keyway::Key::Backend(3, "NPU");    // A new backend. See npu.cpp.
inline constexpr auto kCheck = keyway::Key::Layer(0, "Check");  // See npu.cpp.
inline constexpr auto kAutograd = keyway::Key::Layer(1, "Autograd");
inline constexpr auto kAutocast = keyway::Key::Layer(2, "Autocast");
inline constexpr auto kLogging = keyway::Key::Layer(3, "Logging");
inline constexpr auto kCapture = keyway::Key::Layer(4, "Capture");

using Shape = std::vector<std::int64_t>;

// To keep the kernels few, a bfloat16 is stored as the float that it rounds to.
enum class DType : std::uint8_t { kFloat, kBFloat16 };

// An argument that only chooses the backend, for operators that take no tensor.
struct Device {
  keyway::Key backend;
};

struct Node;  // See autograd.cpp.

// A dense array of floats. Copies share the data.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Device device, Shape sizes, DType dtype, std::shared_ptr<float> data);

  bool defined() const { return storage_ != nullptr; }
  keyway::KeySet keys() const { return keys_; }
  Device device() const { return {(keys_ & keyway::KeySet::Backends()).Highest()}; }
  DType dtype() const { return storage_->dtype; }
  const Shape& sizes() const { return storage_->sizes; }
  const Shape& strides() const { return storage_->strides; }
  std::int64_t size(int dim) const { return sizes().at(dim); }
  std::int64_t numel() const;
  float* data() const { return storage_->data.get(); }
  // Equal for copies of one tensor, and for no two others that are alive.
  const void* id() const { return storage_.get(); }

  // The same data with a place in the autograd graph, or without one if `node` is null.
  Tensor WithNode(std::shared_ptr<Node> node) const;
  const std::shared_ptr<Node>& node() const { return node_; }

 private:
  struct Storage {
    Shape sizes;
    Shape strides;
    DType dtype;
    std::shared_ptr<float> data;
  };

  keyway::KeySet keys_;
  std::shared_ptr<const Storage> storage_;
  std::shared_ptr<Node> node_;
};

std::int64_t Numel(const Shape& sizes);

}  // namespace tinynet

template <>
struct keyway::ArgTraits<tinynet::Tensor> {
  static constexpr const char* kName = "Tensor";
  static constexpr bool kCopyable = true;
  static KeySet Keys(const tinynet::Tensor& t) { return t.keys(); }
  static void Describe(const tinynet::Tensor& t, ArgWriter& out) {
    if (!t.defined()) return out.None();
    out.Tensor(t.dtype() == tinynet::DType::kFloat ? "float" : "bfloat16", t.sizes(), t.strides());
  }
};

template <>
struct keyway::ArgTraits<tinynet::Device> {
  static constexpr const char* kName = "Device";
  static KeySet Keys(tinynet::Device device) { return KeySet(device.backend); }
};

#endif  // KEYWAY_EXAMPLES_TINYNET_TENSOR_H_
