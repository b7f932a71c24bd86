// tinynet in Python. It knows tinynet's types, but none of its operators: each is found by its
// name, and called by its schema. tests/cmake/test_tinynet.py shows it in use.

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "keyway/dispatcher/library.h"
#include "keyway/dispatcher/type_map.h"
#include "keyway/examples/tinynet/ops.h"
#include "keyway/examples/tinynet/tensor.h"

namespace tinynet {
namespace {

namespace nb = nanobind;
using keyway::LooseValue;
using Kind = LooseValue::Kind;

constexpr auto kPython = keyway::Key::Layer(4, "Python");

std::optional<Device> ToDevice(const LooseValue& name) {
  for (const keyway::Key backend : {kCpu, kMeta, kNpu}) {
    if (name.text == backend.name()) return Device{backend};
  }
  return std::nullopt;
}

std::optional<DType> ToDType(const LooseValue& name) {
  if (name.text == "float") return DType::kFloat;
  return name.text == "bfloat16" ? std::optional(DType::kBFloat16) : std::nullopt;
}

const keyway::TypeMap& Types() {
  static const keyway::TypeMap types = [] {
    keyway::TypeMap map;
    map.Add<Tensor>("Tensor");
    map.Add<Device>("Device", &ToDevice);
    map.Add<DType>("ScalarType", &ToDType);
    return map;
  }();
  return types;
}

// The result borrows the tensors in `value`.
LooseValue FromPython(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::int_>(value)) return nb::cast<std::int64_t>(value);
  if (nb::isinstance<nb::float_>(value)) return nb::cast<double>(value);
  if (nb::isinstance<nb::str>(value)) return nb::cast<std::string_view>(value);
  if (nb::isinstance<Tensor>(value)) return nb::cast<Tensor&>(value);
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    throw nb::type_error("tinynet: pass tensors, numbers, strings, None, and lists of those");
  }
  std::vector<LooseValue> elements;
  for (const nb::handle element : value) elements.push_back(FromPython(element));
  return LooseValue::List(std::move(elements));
}

nb::object ToPython(const LooseValue& value) {
  if (value.kind == Kind::kNone) return nb::none();
  if (value.kind == Kind::kBool) return nb::cast(value.integer != 0);
  if (value.kind == Kind::kInt) return nb::cast(value.integer);
  if (value.kind == Kind::kFloat) return nb::cast(value.real);
  if (value.kind == Kind::kString) return nb::cast(value.text);
  if (value.object.Is<Device>()) return nb::cast(value.object.As<Device>().backend.name());
  if (value.kind == Kind::kObject) return nb::cast(Tensor(value.object.As<Tensor>()));
  nb::list elements;
  for (const LooseValue& element : value.elements) elements.append(ToPython(element));
  return value.kind == Kind::kTuple ? nb::object(nb::tuple(elements)) : elements;
}

nb::list ArgumentsOf(const keyway::BoxedCall& call) {
  nb::list args;
  for (const keyway::ValueView argument : call.args()) args.append(ToPython(TakeApart(argument)));
  return args;
}

// Calls the first overload that takes these arguments.
nb::object Call(const std::string& name, const nb::args& args, const nb::kwargs& kwargs) {
  std::vector<keyway::TypeMap::Keyword> keywords;
  for (const auto [key, value] : kwargs)
    keywords.emplace_back(nb::cast<std::string_view>(key), FromPython(value));
  const LooseValue positional = FromPython(args);
  std::string refusals;
  for (const keyway::Operator op : keyway::FindOverloads(name)) {
    std::vector<keyway::OwnedValue> complete;
    try {
      complete = Types().Complete(op, positional.elements, keywords);
    } catch (const keyway::Error& refusal) {
      refusals.append(refusals.empty() ? "" : "\n").append(refusal.what());
      continue;
    }
    return ToPython(TakeApart(op.CallBoxed(complete)));
  }
  throw nb::type_error(refusals.c_str());
}

// Registrations made from Python. They are undone at the end of a `with` block.
class Library {
 public:
  // Registers `function` as a kernel. It is called with the operator's arguments, and returns the
  // result.
  void Kernel(std::string_view name, std::string_view backend, const nb::callable& function) {
    const std::optional<Device> device = ToDevice(backend);
    if (!device) throw nb::value_error("tinynet: the backend must be CPU, Meta or NPU");
    const auto kernel = [function](keyway::BoxedCall& call) {
      Types().SetResult(call, FromPython(function(*ArgumentsOf(call))));
    };
    library_.Kernel(keyway::GetOperator(name), device->backend, kernel, keyway::kOverride);
  }

  // `function(name, args, proceed)` sees every call, and gives its result. `proceed()` runs the
  // operator, and is valid until `function` returns.
  void Mode(const nb::callable& function) {
    const auto fallback = [function](keyway::BoxedCall& call) {
      const keyway::ExcludeKeys only_the_outermost{kPython};
      // A weak reference, since Python can keep `proceed` for longer than the call lasts.
      const auto alive = std::make_shared<keyway::BoxedCall*>(&call);
      const nb::object proceed = nb::cpp_function([weak = std::weak_ptr(alive)] {
        const auto held = weak.lock();
        if (held == nullptr) throw nb::value_error("tinynet: this call has ended");
        (*held)->Redispatch();
        return ToPython(TakeApart((*held)->result()));
      });
      Types().SetResult(call,
                        FromPython(function(call.op().full_name(), ArgumentsOf(call), proceed)));
    };
    library_.Fallback(kPython, fallback, keyway::kOverride);
    library_.IncludeEverywhere(kPython);
  }

  void Close() { library_ = {}; }

 private:
  keyway::Library library_;
};

}  // namespace

// Every operator is called with the interpreter's lock held, so Python's kernels need not take it.
NB_MODULE(tinynet, m) {
  nb::class_<Tensor>(m, "Tensor")
      .def("__init__",
           [](Tensor* self, const Shape& sizes, const std::vector<float>& values) {
             new (self) Tensor(FromValues({kCpu}, sizes, values));
           })
      .def_prop_ro("sizes", &Tensor::sizes)
      .def_prop_ro("values", &ToValues);

  nb::class_<Library>(m, "Library")
      .def(nb::init<>())
      .def_static("define", [](std::string_view schema) { Types().Define(schema); })
      .def("kernel", &Library::Kernel)
      .def("mode", &Library::Mode)
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__", [](Library& self, const nb::args& /*exception*/) { self.Close(); });

  // tinynet.add is the operator tiny::add, with all its overloads.
  m.def("__getattr__", [](const std::string& stem) {
    const std::string name = "tiny::" + stem;
    if (keyway::FindOverloads(name).empty())
      throw nb::attribute_error(("no operator " + name).c_str());
    return nb::cpp_function([name](const nb::args& args, const nb::kwargs& kwargs) {
      return Call(name, args, kwargs);
    });
  });
}

}  // namespace tinynet
