// A C++ host with a plugin in C, and the C API's errors, events and sessions.

#include "keyway/profiler_plugin/c_api.h"

#include <dlfcn.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "keyway/dispatcher/c_host.h"
#include "keyway/dispatcher/library.h"
#include "keyway/tests/add_ons/dlpack.h"
#include "keyway/tests/add_ons/tensor.h"
#include "keyway/tests/testing/shell.h"

namespace {

using my::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

keyway::Op<Tensor(const Tensor&, const Tensor&)> add{"host::add(Tensor a, Tensor b) -> Tensor"};
keyway::Op<Tensor&(Tensor&, double, bool)> fill_{
    "host::fill_(Tensor(a!) x, float value=1, *, bool half=False) -> Tensor(a!)"};

struct Exported : DLManagedTensorVersioned {
  Tensor tensor;
  std::int64_t size;
};

DLManagedTensorVersioned* ToDlpack(keyway::ValueView value) {
  auto* const out = new Exported{{}, value.As<Tensor>(), 0};
  out->size = static_cast<std::int64_t>(out->tensor.data->size());
  out->data = out->tensor.data->data();
  out->shape = &out->size;
  out->deleter = [](DLManagedTensorVersioned* self) { delete static_cast<Exported*>(self); };
  return out;
}

keyway::OwnedValue FromDlpack(DLManagedTensorVersioned* given) {
  Tensor tensor{{my::kCpu}, static_cast<Exported*>(given)->tensor.data};
  given->deleter(given);
  return keyway::OwnedValue(tensor);
}

KEYWAY_LIBRARY(host, lib) {
  lib.Kernel(add, my::kCpu, [](const Tensor& a, const Tensor& b) {
    if (a.data->size() != 1) throw std::length_error("too long");
    return my::Of({a.data->at(0) + b.data->at(0)});
  });
  lib.Kernel(fill_, my::kCpu, [](Tensor& x, double value, bool half) -> Tensor& {
    return x = my::Of({static_cast<float>(half ? value / 2 : value)});
  });
  keyway::TypeMap types;
  types.Add<Tensor>("Tensor");
  types.Add<my::Scalar>("Scalar");
  keyway::ExposeToC(types, {&ToDlpack, &FromDlpack});
}

// Compiles a file of this folder with clang, where there is one.
Outcome CompileC(const std::string& rest) {
  const bool has_clang = Succeeds("command -v clang-19");
  EXPECT_TRUE(has_clang || std::getenv("KEYWAY_REQUIRE_TOOLS") == nullptr);
  return Shell("ln -sfn $PWD " + TempPath("keyway") + " && " + (has_clang ? "clang-19" : "cc") +
               " -Wall -Wextra -Werror -pedantic -I" + TempPath("") + " tests/add_ons/" + rest);
}

TEST(CApiTest, ItsSymbolsAndLayoutsAreThoseOfVersionOne) {
  EXPECT_EQ(CompileC("version_1.c -std=c11 -fsyntax-only").err, "");
  const auto names_in = [](const std::string& files) {
    return Lines(Shell("cat " + files +
                       " | grep -v 'return ' | grep -o 'keyway_[a-z_]*(' | tr -d '(' | sort -u")
                     .out);
  };
  const std::vector<std::string> names = names_in("tests/add_ons/version_1.c");
  EXPECT_GT(names.size(), 30U);
  EXPECT_EQ(names_in("dispatcher/c_api.h profiler_plugin/c_api.h"), names);
  for (const std::string& name : names)
    EXPECT_NE(dlsym(RTLD_DEFAULT, name.c_str()), nullptr) << name;
}

TEST(CApiTest, APluginDefinesRegistersCallsAndLeaves) {
  ASSERT_EQ(CompileC("plugin.c -std=c99 -shared -fPIC -o " + TempPath("plugin.so")).err, "");
  void* const plugin = dlopen(TempPath("plugin.so").c_str(), RTLD_NOW);
  ASSERT_NE(plugin, nullptr) << dlerror();
  const auto number = [plugin](const char* name) {
    return *static_cast<int*>(dlsym(plugin, name));
  };
  ASSERT_EQ(reinterpret_cast<keyway_status (*)()>(dlsym(plugin, "plugin_load"))(), KEYWAY_OK)
      << keyway_last_error();

  const keyway::Op<std::int64_t(std::vector<Tensor>&, my::Scalar, const std::optional<Tensor>&)>
      scale{"plugin::scale_"};
  std::vector<Tensor> tensors = {my::Of({1, 2}), my::Of({3})};
  EXPECT_EQ(scale(tensors, 10.0, {}), 3);
  EXPECT_THAT(*tensors[0].data, ElementsAre(10, 20));
  EXPECT_THAT([&] { scale(tensors, 1.0, tensors[0]); },
              ThrowsMessage<keyway::Error>("the plugin cannot add"));

  const keyway::Op<std::tuple<Tensor, Tensor>(const Tensor&, const std::string&)> twice{
      "plugin::twice"};
  const auto [same, doubled] = twice(tensors[1], "x");
  EXPECT_EQ(same.data, tensors[1].data);
  EXPECT_THAT(*doubled.data, ElementsAre(60));
  EXPECT_EQ(number("calls_seen"), 4);
  // The host's own exception comes back through three kernels in C.
  EXPECT_THROW(twice(tensors[0], "x"), std::length_error);
  EXPECT_THAT([&] { twice(tensors[1], "declined"); },
              ThrowsMessage<keyway::Error>(HasSubstr("plugin::twice")));

  const Tensor foreign = my::Of({4}, *keyway::FindKey("Plugin"));
  EXPECT_THAT(*add(foreign, foreign).data, ElementsAre(8));

  reinterpret_cast<void (*)()>(dlsym(plugin, "plugin_unload"))();
  EXPECT_EQ(number("states_destroyed"), 1);
  dlclose(plugin);
  EXPECT_EQ(keyway::FindKey("Plugin"), std::nullopt);
  EXPECT_THAT(*add(tensors[1], tensors[1]).data, ElementsAre(60));
}

TEST(CApiTest, ACallHasDefaultsAndWritesOnlyWhatItMay) {
  const keyway_operator* op = nullptr;
  keyway_owned* x = nullptr;
  ASSERT_EQ(keyway_find_operator("host::fill_", &op), KEYWAY_OK);
  const Tensor first = my::Of({7});
  ASSERT_EQ(keyway_from_dlpack(ToDlpack(first), &x), KEYWAY_OK);
  keyway_value args[] = {*keyway_owned_value(x), {KEYWAY_DEFAULT, 0, {0}}, {KEYWAY_BOOL, 0, {1}}};
  keyway_owned* result = nullptr;
  ASSERT_EQ(keyway_call_operator(op, args, 3, &result), KEYWAY_OK) << keyway_last_error();
  EXPECT_EQ(keyway_owned_value(result)->as.object.address, args[0].as.object.address);
  EXPECT_THAT(*static_cast<Tensor*>(args[0].as.object.address)->data, ElementsAre(0.5));
  keyway_owned_free(result);

  args[0].is_writable = 0;
  EXPECT_EQ(keyway_call_operator(op, args, 1, nullptr), KEYWAY_ERROR);
  EXPECT_THAT(keyway_last_error(), HasSubstr("but is const"));
  keyway_owned_free(x);
}

TEST(CApiTest, AKernelsAssignmentsReachTheObjectsOfAList) {
  const keyway::Op<void(std::vector<Tensor>&, bool)> reset{
      "host::reset_(Tensor(a!)[] all, bool adds=False) -> ()"};
  keyway::Library lib;
  lib.Kernel(reset, my::kCpu, [](std::vector<Tensor>& all, bool adds) {
    all[0] = my::Of({0});
    if (adds) all.push_back(all[0]);
  });
  const keyway_operator* op = nullptr;
  keyway_owned* x = nullptr;
  ASSERT_EQ(keyway_find_operator("host::reset_", &op), KEYWAY_OK);
  const Tensor first = my::Of({7});
  ASSERT_EQ(keyway_from_dlpack(ToDlpack(first), &x), KEYWAY_OK);
  keyway_value item = *keyway_owned_value(x);
  keyway_value args[] = {{KEYWAY_LIST, 0, {0}}, {KEYWAY_BOOL, 0, {1}}};
  args[0].as.list = {&item, 1};
  ASSERT_EQ(keyway_call_operator(op, args, 1, nullptr), KEYWAY_OK) << keyway_last_error();
  EXPECT_THAT(*static_cast<Tensor*>(item.as.object.address)->data, ElementsAre(0));

  EXPECT_EQ(keyway_call_operator(op, args, 2, nullptr), KEYWAY_ERROR);
  EXPECT_THAT(keyway_last_error(), HasSubstr("has added to"));
  item.is_writable = 0;
  EXPECT_EQ(keyway_call_operator(op, args, 1, nullptr), KEYWAY_ERROR);
  EXPECT_THAT(keyway_last_error(), HasSubstr("is not writable"));
  keyway_owned_free(x);
}

TEST(CApiTest, MistakesAreCodesWithMessages) {
  const keyway_operator* op = nullptr;
  keyway_keys key = 0;
  const auto fails = [](keyway_status status, keyway_status expected, const char* words) {
    EXPECT_EQ(status, expected) << words;
    EXPECT_THAT(keyway_last_error(), HasSubstr(words));
  };
  fails(keyway_find_operator("host::ad", &op), KEYWAY_NOT_FOUND, "Did you mean host::add?");
  fails(keyway_find_key("TPU", &key), KEYWAY_NOT_FOUND, "TPU");
  fails(keyway_define("a::b(Layout x) -> ()", &op), KEYWAY_ERROR, "Layout");
  fails(keyway_define(nullptr, &op), KEYWAY_ERROR, "'schema' must not be null");

  ASSERT_EQ(keyway_find_operator("host::add", &op), KEYWAY_OK);
  keyway_value endless = {KEYWAY_LIST, 0, {0}};
  endless.as.list = {&endless, 1};
  fails(keyway_call_operator(op, &endless, 1, nullptr), KEYWAY_ERROR, "holds itself");
  fails(keyway_call_operator(op, nullptr, 0, nullptr), KEYWAY_ERROR, "is missing");

  keyway_library* library = nullptr;
  ASSERT_EQ(keyway_library_new("mine", &library), KEYWAY_OK);
  ASSERT_EQ(keyway_find_key("CPU", &key), KEYWAY_OK);
  int destroyed = 0;
  const keyway_kernel idle = {
      [](void*, keyway_call*, const keyway_value*, size_t) -> keyway_status { return KEYWAY_OK; },
      &destroyed, [](void* count) { ++*static_cast<int*>(count); }};
  fails(keyway_add_kernel(library, op, key, idle, 0), KEYWAY_ERROR, "two registrations");
  fails(keyway_add_kernel(library, op, ~keyway_keys{0}, idle, 0), KEYWAY_ERROR, "several keys");
  EXPECT_EQ(destroyed, 2);
  EXPECT_EQ(keyway_add_kernel(library, op, key, idle, KEYWAY_OVERRIDE), KEYWAY_OK);
  EXPECT_THAT([] { add(my::Of({1}), my::Of({1})); },
              ThrowsMessage<keyway::Error>(HasSubstr("gave no result")));
  keyway_library_free(library);
  EXPECT_EQ(destroyed, 3);
}

TEST(CApiTest, EventsHaveTheirInputsBackendAndLabel) {
  const keyway_operator* op = nullptr;
  ASSERT_EQ(keyway_declare("rt::mul", 2, &op), KEYWAY_OK);
  EXPECT_EQ(keyway_interest(), 0U);
  keyway_session* session = nullptr;
  ASSERT_EQ(keyway_session_start(KEYWAY_SHAPES, &session), KEYWAY_OK);
  EXPECT_EQ(keyway_interest(), KEYWAY_WANTS_EVENTS | KEYWAY_WANTS_INPUTS);
  const std::int64_t sizes[] = {2, 3};
  const keyway_input inputs[] = {{"q8_0", 2, sizes, nullptr, 0},
                                 {nullptr, 0, nullptr, nullptr, 2.5}};
  keyway_event scope;
  keyway_event event;
  keyway_begin_scope(&scope, "graph", nullptr);
  keyway_begin_operator(&event, op, inputs, keyway::KeySet(my::kCpu).bits(), "node_7");
  keyway_end(&event);
  keyway_end(&scope);
  EXPECT_EQ(keyway_session_step(session), KEYWAY_OK);
  EXPECT_EQ(keyway_session_stop(session), KEYWAY_OK);

  std::FILE* const file = std::fopen(TempPath("table").c_str(), "w");
  ASSERT_NE(file, nullptr);
  EXPECT_EQ(
      keyway_session_print(session, KEYWAY_BY_DTYPE | KEYWAY_BY_BACKEND | KEYWAY_BY_LABEL, file),
      KEYWAY_OK);
  ASSERT_EQ(std::fclose(file), 0);
  EXPECT_THAT(Lines(ReadFile(TempPath("table"))),
              testing::Contains(AllOf(HasSubstr("rt::mul"), HasSubstr("q8_0"), HasSubstr("CPU"),
                                      HasSubstr("node_7"))));
  EXPECT_EQ(keyway_session_export(session, TempPath("t.json").c_str()), KEYWAY_OK);
  EXPECT_THAT(ReadFile(TempPath("t.json")), AllOf(HasSubstr("ProfilerStep#0"), HasSubstr("2.5")));
  EXPECT_EQ(keyway_session_export(session, "/no/such/folder/t.json"), KEYWAY_ERROR);
  keyway_session_free(session);
}

}  // namespace
