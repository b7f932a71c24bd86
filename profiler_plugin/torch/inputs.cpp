#include "keyway/profiler_plugin/torch/inputs.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "keyway/dispatcher/arg_traits.h"
#include "keyway/profiler_plugin/torch/layout.h"

namespace keyway::pytorch {
namespace {

// The same limit as keyway applies to the elements of any other list.
constexpr std::size_t kMaxElements = 1024;
// More than any recording keeps of a string.
constexpr std::size_t kMaxCharacters = 1 << 16;

Layout::Kind KindOf(const void* value) {
  return layout.kinds[Read<std::uint8_t>(value, layout.tag)];
}

[[gnu::noinline]] void DescribeTensor(const char* tensor, ArgWriter& out) {
  const std::string_view name = layout.dtypes[Read<std::uint8_t>(tensor, layout.dtype)];
  const StringRef dtype(name.data(), name.size());
  const auto* const extents = reinterpret_cast<const std::int64_t*>(tensor + layout.extents);
  const auto count = static_cast<std::size_t>(extents[0]);
  const auto policy = Read<std::uint64_t>(tensor, layout.policy);
  if (__builtin_expect(count <= layout.inline_extents &&
                           (policy & (layout.custom_sizes | layout.custom_strides)) == 0 &&
                           !name.empty(),
                       1))
    return out.Tensor(dtype, {extents + 1, count}, {extents + 1 + layout.inline_extents, count});

  if (name.empty()) return out.None();
  // A nested or symbolic tensor works its extents out on request, which may run Python.
  if ((policy & layout.custom_sizes) != 0) return out.Opaque(dtype);
  const bool is_inline = count <= layout.inline_extents;
  const std::int64_t* const sizes =
      is_inline ? extents + 1 : Read<const std::int64_t*>(extents, sizeof(std::int64_t));
  out.Tensor(dtype, {sizes, count},
             {sizes + count, (policy & layout.custom_strides) != 0 ? 0 : count});
}

[[gnu::noinline]] void DescribeList(const char* list, ArgWriter& out) {
  const char* element = Read<const char*>(list, layout.list_elements);
  const char* const end = Read<const char*>(list, layout.list_elements + sizeof(void*));
  const char* const last =
      element + std::min<std::size_t>(end - element, kMaxElements * layout.value_size);
  out.BeginList();
  for (; element != last; element += layout.value_size)
    KindOf(element) == Layout::Kind::kInt ? out.Int(Read<std::int64_t>(element, 0))
                                          : DescribeInput(element, out);
  if (last != end) out.Opaque("...");
  out.EndList();
}

[[gnu::noinline]] void DescribeString(const char* string, ArgWriter& out) {
  const char* const characters = Read<const char*>(string, layout.string_characters);
  out.String({characters, strnlen(characters, kMaxCharacters)});
}

constexpr std::uint64_t kOdd = 0x9E3779B97F4A7C15U;

[[gnu::always_inline]] inline std::uint64_t Mix(std::uint64_t digest, std::uint64_t value,
                                                std::uint64_t salt) {
  const __uint128_t product = static_cast<__uint128_t>(digest ^ value) * (salt ^ kOdd);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

// Each of these returns false for what it cannot digest.
[[gnu::always_inline]] inline bool DigestTensor(const char* tensor, std::uint64_t& digest) {
  const auto* const extents = reinterpret_cast<const std::uint64_t*>(tensor + layout.extents);
  const std::uint64_t count = extents[0];
  if (count > layout.inline_extents) return false;
  const std::uint64_t policy =
      Read<std::uint64_t>(tensor, layout.policy) & (layout.custom_sizes | layout.custom_strides);
  digest = Mix(digest, policy + Read<std::uint8_t>(tensor, layout.dtype), 256 + count);
  // Extents are small numbers, and few, so a plain polynomial keeps them apart.
  for (std::size_t i = 1; i <= count; ++i)
    digest = (((digest + extents[i]) * kOdd) + extents[i + layout.inline_extents]) * kOdd;
  return true;
}

[[gnu::always_inline]] inline bool DigestList(const char* list, std::uint64_t& digest) {
  const char* element = Read<const char*>(list, layout.list_elements);
  const char* const end = Read<const char*>(list, layout.list_elements + sizeof(void*));
  digest = Mix(digest, end - element, 512);
  for (; element != end; element += layout.value_size) {
    if (KindOf(element) == Layout::Kind::kInt) {
      digest = Mix(digest, Read<std::uint64_t>(element, 0), 513);
    } else if (KindOf(element) != Layout::Kind::kTensor ||
               !DigestTensor(Read<const char*>(element, 0), digest)) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::uint64_t GatherInputs(const char* first, std::size_t count, const void** addresses) {
  using Kind = Layout::Kind;
  std::uint64_t digest = 0x13198A2E03707344U;
  bool is_whole = true;
  for (const void** const end = addresses + count; addresses != end; first += layout.value_size) {
    *addresses++ = first;
    const Kind kind = KindOf(first);
    if (kind == Kind::kTensor) {
      if (!DigestTensor(Read<const char*>(first, 0), digest)) is_whole = false;
    } else if (kind == Kind::kInt || kind == Kind::kDouble) {
      digest = Mix(digest, Read<std::uint64_t>(first, 0), static_cast<std::uint64_t>(kind));
    } else if (kind == Kind::kList) {
      if (!DigestList(Read<const char*>(first, 0), digest)) is_whole = false;
    } else {
      if (kind == Kind::kString) is_whole = false;
      digest = Mix(digest, kind == Kind::kBool ? Read<std::uint8_t>(first, 0) : 0,
                   static_cast<std::uint64_t>(kind));
    }
  }
  return is_whole ? digest : 0;
}

void DescribeInput(const void* address, ArgWriter& out) {
  using Kind = Layout::Kind;
  const Kind kind = KindOf(address);
  if (kind == Kind::kTensor) return DescribeTensor(Read<const char*>(address, 0), out);
  if (kind == Kind::kInt) return out.Int(Read<std::int64_t>(address, 0));
  if (kind == Kind::kNone) return out.None();
  if (kind == Kind::kList) return DescribeList(Read<const char*>(address, 0), out);
  if (kind == Kind::kDouble) return out.Float(Read<double>(address, 0));
  if (kind == Kind::kBool) return out.Bool(Read<bool>(address, 0));
  if (kind == Kind::kString) return DescribeString(Read<const char*>(address, 0), out);
  if (kind == Kind::kDevice) return out.Opaque("Device");
  kind == Kind::kComplex ? out.Opaque("Scalar") : out.Opaque("IValue");
}

}  // namespace keyway::pytorch
