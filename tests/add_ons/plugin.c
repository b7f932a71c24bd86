/* A plugin in C, which c_api_test.cpp compiles and loads. */

#include <stddef.h>
#include <stdint.h>

#include "dlpack.h"
#include "keyway/dispatcher/c_api.h"

#define TRY(call)                         \
  do {                                    \
    const keyway_status tried = (call);   \
    if (tried != KEYWAY_OK) return tried; \
  } while (0)

typedef struct DLManagedTensorVersioned Dl;

static keyway_library* library;
int calls_seen;
int states_destroyed;

/* scale_(Tensor(a!)[] tensors, Scalar by, Tensor? plus=None) -> int */
static keyway_status Scale(void* state, keyway_call* call, const keyway_value* args, size_t count) {
  keyway_value by;
  keyway_value total = {KEYWAY_INT, 0, {0}};
  (void)state, (void)count;
  TRY(keyway_to_number(&args[1], &by));
  if (args[2].kind != KEYWAY_NONE) return keyway_fail(KEYWAY_ERROR, "the plugin cannot add");
  for (size_t i = 0; i < args[0].as.list.size; ++i) {
    Dl* tensor = NULL;
    TRY(keyway_to_dlpack(&args[0].as.list.items[i], &tensor));
    for (int64_t k = 0; k < tensor->shape[0]; ++k) ((float*)tensor->data)[k] *= (float)by.as.real;
    total.as.integer += tensor->shape[0];
    tensor->deleter(tensor);
  }
  return keyway_set_result(call, &total);
}

/* twice(Tensor x, str name="x") -> (Tensor, Tensor): x, and by a call to the host, x + x. */
static keyway_status Twice(void* state, keyway_call* call, const keyway_value* args, size_t count) {
  keyway_value pair[2];
  keyway_value both = {KEYWAY_LIST, 0, {0}};
  keyway_owned* sum = NULL;
  (void)count;
  if (args[1].as.string.size != 1) return keyway_decline(call);
  pair[0] = pair[1] = args[0];
  TRY(keyway_call_operator((const keyway_operator*)state, pair, 2, &sum));
  pair[1] = *keyway_owned_value(sum);
  both.as.list.items = pair;
  both.as.list.size = 2;
  const keyway_status status = keyway_set_result(call, &both);
  keyway_owned_free(sum);
  return status;
}

/* A backend's fallback, which passes each tensor through DLPack to make it the CPU's. */
static keyway_status OnCpu(void* state, keyway_call* call, const keyway_value* args, size_t count) {
  keyway_owned* moved[2] = {NULL, NULL};
  keyway_owned* result = NULL;
  keyway_value values[2];
  (void)state;
  if (count != 2)
    return keyway_fail(KEYWAY_NOT_FOUND, keyway_operator_name(keyway_operator_of(call)));
  for (size_t i = 0; i < count; ++i) {
    Dl* tensor = NULL;
    TRY(keyway_to_dlpack(&args[i], &tensor));
    TRY(keyway_from_dlpack(tensor, &moved[i]));
    values[i] = *keyway_owned_value(moved[i]);
  }
  keyway_keys cpu = 0;
  TRY(keyway_find_key("CPU", &cpu));
  TRY(keyway_redispatch_operator(keyway_operator_of(call), cpu, values, count, &result));
  const keyway_status status = keyway_set_result(call, keyway_owned_value(result));
  keyway_owned_free(result);
  keyway_owned_free(moved[0]);
  keyway_owned_free(moved[1]);
  return status;
}

static keyway_status Count(void* state, keyway_call* call, const keyway_value* args, size_t count) {
  (void)args, (void)count;
  ++*(int*)state;
  return keyway_keys_below(call) != 0 ? keyway_redispatch(call) : KEYWAY_ERROR;
}

static void NoteDestroyed(void* state) {
  (void)state;
  ++states_destroyed;
}

keyway_status plugin_load(void) {
  const keyway_operator* add = NULL;
  const keyway_operator* op = NULL;
  keyway_keys key = 0;
  if (keyway_c_version() < KEYWAY_C_VERSION) return keyway_fail(KEYWAY_ERROR, "keyway is too old");
  TRY(keyway_library_new("plugin", &library));
  TRY(keyway_find_operator("host::add", &add));

  TRY(keyway_find_key("CPU", &key));
  TRY(keyway_define("plugin::scale_(Tensor(a!)[] tensors, Scalar by, Tensor? plus=None) -> int",
                    &op));
  TRY(keyway_add_kernel(library, op, key, (keyway_kernel){Scale, NULL, NULL}, 0));
  TRY(keyway_define("plugin::twice(Tensor x, str name=\"x\") -> (Tensor, Tensor)", &op));
  TRY(keyway_add_kernel(library, op, 0, (keyway_kernel){Twice, (void*)add, NULL}, 0));

  TRY(keyway_add_backend(library, "Plugin", &key));
  TRY(keyway_add_kernel(library, NULL, key, (keyway_kernel){OnCpu, NULL, NULL}, 0));
  TRY(keyway_add_layer(library, "Count", 0, &key));
  TRY(keyway_add_kernel(library, NULL, key, (keyway_kernel){Count, &calls_seen, NoteDestroyed}, 0));
  return keyway_include_everywhere(library, key);
}

void plugin_unload(void) { keyway_library_free(library); }
