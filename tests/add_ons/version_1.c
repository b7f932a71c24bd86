/* Version 1 of the C API, as compiled plugins rely on it. Add to this file, and change nothing. */

#include <stddef.h>

#include "keyway/profiler_plugin/c_api.h"

int32_t keyway_c_version(void);
const char* keyway_last_error(void);
keyway_status keyway_fail(keyway_status, const char*);
const keyway_value* keyway_owned_value(const keyway_owned*);
void keyway_owned_free(keyway_owned*);
keyway_status keyway_to_number(const keyway_value*, keyway_value*);
keyway_status keyway_to_dlpack(const keyway_value*, struct DLManagedTensorVersioned**);
keyway_status keyway_from_dlpack(struct DLManagedTensorVersioned*, keyway_owned**);
keyway_status keyway_library_new(const char*, keyway_library**);
void keyway_library_free(keyway_library*);
keyway_status keyway_find_key(const char*, keyway_keys*);
keyway_status keyway_add_backend(keyway_library*, const char*, keyway_keys*);
keyway_status keyway_add_layer(keyway_library*, const char*, keyway_keys, keyway_keys*);
keyway_status keyway_include_everywhere(keyway_library*, keyway_keys);
keyway_status keyway_define(const char*, const keyway_operator**);
keyway_status keyway_find_operator(const char*, const keyway_operator**);
const char* keyway_operator_name(const keyway_operator*);
keyway_status keyway_call_operator(const keyway_operator*, const keyway_value*, size_t,
                                   keyway_owned**);
keyway_status keyway_redispatch_operator(const keyway_operator*, keyway_keys, const keyway_value*,
                                         size_t, keyway_owned**);
keyway_status keyway_add_kernel(keyway_library*, const keyway_operator*, keyway_keys, keyway_kernel,
                                uint32_t);
const keyway_operator* keyway_operator_of(const keyway_call*);
keyway_keys keyway_keys_below(const keyway_call*);
keyway_status keyway_set_result(keyway_call*, const keyway_value*);
keyway_status keyway_redispatch(keyway_call*);
keyway_status keyway_decline(keyway_call*);
keyway_status keyway_declare(const char*, size_t, const keyway_operator**);
uint32_t keyway_interest(void);
void keyway_begin_operator(keyway_event*, const keyway_operator*, const keyway_input*, keyway_keys,
                           const char*);
void keyway_begin_scope(keyway_event*, const char*, const char*);
void keyway_end(const keyway_event*);
keyway_status keyway_session_start(uint32_t, keyway_session**);
keyway_status keyway_session_step(keyway_session*);
keyway_status keyway_session_stop(keyway_session*);
void keyway_session_free(keyway_session*);
keyway_status keyway_session_print(const keyway_session*, uint32_t, FILE*);
keyway_status keyway_session_export(const keyway_session*, const char*);

_Static_assert(KEYWAY_OK == 0, "");
_Static_assert(KEYWAY_ERROR == 1, "");
_Static_assert(KEYWAY_NOT_FOUND == 2, "");
_Static_assert(KEYWAY_OUT_OF_MEMORY == 3, "");
_Static_assert(KEYWAY_NONE == 0, "");
_Static_assert(KEYWAY_BOOL == 1, "");
_Static_assert(KEYWAY_INT == 2, "");
_Static_assert(KEYWAY_FLOAT == 3, "");
_Static_assert(KEYWAY_STRING == 4, "");
_Static_assert(KEYWAY_LIST == 5, "");
_Static_assert(KEYWAY_OBJECT == 6, "");
_Static_assert(KEYWAY_DEFAULT == 7, "");
_Static_assert(KEYWAY_OVERRIDE == 1, "");
_Static_assert(KEYWAY_WANTS_EVENTS == 1, "");
_Static_assert(KEYWAY_WANTS_INPUTS == 2, "");
_Static_assert(KEYWAY_SHAPES == 1, "");
_Static_assert(KEYWAY_STACKS == 2, "");
_Static_assert(KEYWAY_CUDA == 4, "");
_Static_assert(KEYWAY_BY_SHAPES == 1, "");
_Static_assert(KEYWAY_BY_DTYPE == 2, "");
_Static_assert(KEYWAY_BY_BACKEND == 4, "");
_Static_assert(KEYWAY_BY_LABEL == 8, "");

#define AT(type, member, offset) _Static_assert(offsetof(type, member) == (offset), #member)

_Static_assert(sizeof(keyway_status) == 4 && sizeof(keyway_keys) == 8, "");
_Static_assert(sizeof(keyway_value) == 24 && sizeof(keyway_kernel) == 24, "");
_Static_assert(sizeof(keyway_input) == 40 && sizeof(keyway_event) == 128, "");
AT(keyway_value, kind, 0);
AT(keyway_value, is_writable, 4);
AT(keyway_value, as.integer, 8);
AT(keyway_value, as.real, 8);
AT(keyway_value, as.string.data, 8);
AT(keyway_value, as.string.size, 16);
AT(keyway_value, as.list.items, 8);
AT(keyway_value, as.list.size, 16);
AT(keyway_value, as.object.address, 8);
AT(keyway_value, as.object.type, 16);
AT(keyway_kernel, run, 0);
AT(keyway_kernel, state, 8);
AT(keyway_kernel, destroy, 16);
AT(keyway_input, dtype, 0);
AT(keyway_input, rank, 8);
AT(keyway_input, sizes, 16);
AT(keyway_input, strides, 24);
AT(keyway_input, number, 32);
