#include "keyway/python/native/module_names.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <array>
#include <cstddef>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "keyway/profiler_plugin/launcher.h"
#include "keyway/python/native/interpreter_frames.h"

namespace keyway::python {
namespace {

namespace nb = nanobind;

// Past this many, the table of addresses starts again, and a new path has no name.
constexpr std::size_t kMaxModules = 200'000;

struct ModuleNames {
  ModuleNames() {
    pthread_atfork([] { Get().mutex.lock(); }, [] { Get().mutex.unlock(); },
                   [] { Get().mutex.unlock(); });
  }
  static ModuleNames& Get() {
    static auto* const kNames = new ModuleNames;
    return *kNames;
  }

  std::mutex mutex;  // Guards the rest.
  std::unordered_set<std::string> texts;
  std::unordered_map<const void*, const char*> by_address;
};

// Does what named_modules() does. It runs no Python, which torch.compile would take for the
// program's.
void Collect(nb::handle module, const std::string& path,
             std::unordered_map<const void*, std::string>& paths) {
  if (path.size() > 1000 || !paths.emplace(module.ptr(), path).second) return;
  const auto fields = nb::steal(PyObject_GenericGetDict(module.ptr(), nullptr));
  if (!fields.is_valid()) return PyErr_Clear();
  PyObject* const children = PyDict_GetItemString(fields.ptr(), "_modules");
  if (children == nullptr || PyDict_Check(children) == 0) return;
  for (const auto [name, child] : nb::borrow<nb::dict>(children)) {
    const char* const text = PyUnicode_AsUTF8AndSize(name.ptr(), nullptr);
    if (text == nullptr) PyErr_Clear();
    if (text != nullptr && !child.is_none())
      Collect(child, path.empty() ? text : path + "." + text, paths);
  }
}

// Both are null unless parameters are wanted. They are under the GIL, and never freed.
PyObject* parameter_class = nullptr;
PyObject* no_modes_class = nullptr;

// This too runs no Python. A subclass or a mode could, so subclasses are left out and modes are
// off.
void NoteParametersOf(const std::unordered_map<const void*, std::string>& modules) {
  const nb::object no_modes = nb::handle(no_modes_class)();
  no_modes.attr("__enter__")();
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): the order does not matter.
  for (const auto& [module, path] : modules) {
    const auto fields = nb::steal(
        PyObject_GenericGetDict(static_cast<PyObject*>(const_cast<void*>(module)), nullptr));
    PyObject* const parameters =
        fields.is_valid() ? PyDict_GetItemString(fields.ptr(), "_parameters") : nullptr;
    const char* const frame = FrameOfModule(module);
    PyErr_Clear();
    if (parameters == nullptr || PyDict_Check(parameters) == 0 || frame == nullptr) continue;
    for (const auto [name, parameter] : nb::borrow<nb::dict>(parameters)) {
      if (!parameter.type().is(nb::handle(parameter_class))) continue;
      const auto address = nb::steal(PyObject_CallMethod(parameter.ptr(), "data_ptr", nullptr));
      if (address.is_valid()) profiler::NoteParameters(PyLong_AsVoidPtr(address.ptr()), frame);
      PyErr_Clear();  // A sparse tensor has no such address.
    }
  }
  no_modes.attr("__exit__")(nb::none(), nb::none(), nb::none());
}

void NameModulesOf(nb::handle outermost) {
  std::unordered_map<const void*, std::string> paths;
  Collect(outermost, "", paths);
  paths[outermost.ptr()] =
      std::string("(") + nb::str(nb::getattr(outermost.type(), "__name__")).c_str() + ")";
  ModuleNames& names = ModuleNames::Get();
  std::unique_lock lock(names.mutex);
  if (names.by_address.size() > kMaxModules) names.by_address.clear();
  // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): the order does not matter.
  for (const auto& [address, path] : paths) {
    const std::string text = "module: " + path;
    const auto known =
        names.texts.size() < kMaxModules ? names.texts.insert(text).first : names.texts.find(text);
    names.by_address[address] = known != names.texts.end() ? known->c_str() : nullptr;
  }
  lock.unlock();
  if (parameter_class != nullptr) NoteParametersOf(paths);
}

// The module whose call is beginning, or null if it is inside another's.
const void* OutermostModule() {
  // The enclosing module is nearly always within a few frames.
  std::array<Frame, 256> frames;
  std::size_t count = 0;
  for (const std::size_t capacity : {std::size_t{5}, frames.size()}) {
    count = ReadFrames(frames.data(), capacity);
    for (std::size_t i = 1; i < count; ++i) {
      if (frames[i].module != nullptr) return nullptr;
    }
  }
  return count > 0 ? frames[0].module : nullptr;
}

// A loss, or a transform of each example, is a module too. Neither has parameters or modules.
bool IsModel(nb::handle module) {
  const auto fields = nb::steal(PyObject_GenericGetDict(module.ptr(), nullptr));
  if (!fields.is_valid()) return PyErr_Clear(), true;
  for (const char* name : {"_modules", "_parameters"}) {
    PyObject* const members = PyDict_GetItemString(fields.ptr(), name);
    if (members == nullptr || PyDict_Check(members) == 0 || PyDict_Size(members) > 0) return true;
  }
  return false;
}

}  // namespace

void OnModuleCall() {
  const void* const module = OutermostModule();
  if (module == nullptr) return;
  if (IsModel(static_cast<PyObject*>(const_cast<void*>(module))))
    profiler::NoteOutermostCall(module);
  // An odd period reaches each of the modules that take turns.
  static unsigned calls = 0;
  const char* const frame = FrameOfModule(module);
  if (has_exact_modules || frame == nullptr || ++calls % 127 == 0)
    NameModulesOf(static_cast<PyObject*>(const_cast<void*>(module)));
}

void NoteParametersOfModules(nb::handle parameter_type, nb::handle no_modes) {
  parameter_class = parameter_type.inc_ref().ptr();
  no_modes_class = no_modes.inc_ref().ptr();
}

const char* FrameOfModule(const void* module) {
  ModuleNames& names = ModuleNames::Get();
  const std::scoped_lock lock(names.mutex);
  const auto found = names.by_address.find(module);
  return found != names.by_address.end() ? found->second : nullptr;
}

}  // namespace keyway::python
