#include "keyway/profiler_plugin/torch/inputs.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <algorithm>
#include <cstddef>

#include "keyway/dispatcher/arg_traits.h"

namespace keyway::pytorch {
namespace {

// The same limit as keyway applies to the elements of any other list.
constexpr std::size_t kMaxElements = 1024;

[[gnu::noinline]] void DescribeTensor(const at::Tensor& tensor, ArgWriter& out) {
  if (!tensor.defined()) return out.None();
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const auto dtype = impl.dtype().name();
  if (impl.is_nested() || impl.has_symbolic_sizes_strides()) {
    return out.Opaque({dtype.data(), dtype.size()});
  }
  // sizes() could call into a Python tensor subclass, which would need the GIL.
  const c10::IntArrayRef sizes = impl.sizes_default();
  const bool is_sparse =
      impl.key_set().has_any(c10::sparse_ks | c10::sparse_csr_ks | c10::mkldnn_ks);
  out.Tensor({dtype.data(), dtype.size()}, sizes,
             is_sparse ? c10::IntArrayRef() : impl.strides_default());
}

[[gnu::noinline]] void DescribeList(const c10::IValue& list, ArgWriter& out) {
  const c10::ArrayRef<c10::IValue> elements = list.toListRef();
  out.BeginList();
  for (const c10::IValue& element : elements.slice(0, std::min(elements.size(), kMaxElements))) {
    element.isInt() ? out.Int(element.toInt()) : DescribeInput(&element, out);
  }
  if (elements.size() > kMaxElements) out.Opaque("...");
  out.EndList();
}

[[gnu::noinline]] void DescribeUnusual(const c10::IValue& value, ArgWriter& out) {
  if (value.isString()) return out.String(value.toStringRef());
  if (value.isDevice()) return out.Opaque("Device");
  if (value.isScalar()) return out.Opaque("Scalar");  // Complex or symbolic.
  out.Opaque(value.tagKind());
}

}  // namespace

void DescribeInput(const void* address, ArgWriter& out) {
  const auto& value = *static_cast<const c10::IValue*>(address);
  if (value.isTensor()) return DescribeTensor(value.toTensor(), out);
  if (value.isInt()) return out.Int(value.toInt());
  if (value.isNone()) return out.None();
  if (value.isList()) return DescribeList(value, out);
  if (value.isDouble()) return out.Float(value.toDouble());
  if (value.isBool()) return out.Bool(value.toBool());
  DescribeUnusual(value, out);
}

}  // namespace keyway::pytorch
