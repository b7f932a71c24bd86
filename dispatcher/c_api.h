/* The dispatcher and its events in C99, for a plugin from another compiler or language, and for a
 * runtime that is written in C. See docs/c-api.md.
 *
 * A later version only adds to this header. So a compiled plugin keeps working, as long as it takes
 * these symbols from its host and links no keyway of its own.
 *
 * No function throws. One that returns a status writes its outputs only on success. Text is UTF-8,
 * and is borrowed for the call. All are safe on any thread, unless they say otherwise. */

#ifndef KEYWAY_DISPATCHER_C_API_H_
#define KEYWAY_DISPATCHER_C_API_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

#include <stddef.h>
#include <stdint.h>

#define KEYWAY_C_VERSION 1
#define KEYWAY_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The library's KEYWAY_C_VERSION. A plugin works if that is at least its own. */
KEYWAY_C_API int32_t keyway_c_version(void);

/* Errors */

typedef int32_t keyway_status;
enum { KEYWAY_OK = 0, KEYWAY_ERROR = 1, KEYWAY_NOT_FOUND = 2, KEYWAY_OUT_OF_MEMORY = 3 };

/* The cause of this thread's latest failure, until its next one. Never null. */
KEYWAY_C_API const char* keyway_last_error(void);
/* Sets that message, and returns `status`. A kernel fails with `return keyway_fail(...)`. */
KEYWAY_C_API keyway_status keyway_fail(keyway_status status, const char* message);

/* Values */

enum {
  KEYWAY_NONE = 0, /* Also an optional that is empty. One that is not has the kind of its value. */
  KEYWAY_BOOL = 1,
  KEYWAY_INT = 2, /* Also an enum. */
  KEYWAY_FLOAT = 3,
  KEYWAY_STRING = 4,
  KEYWAY_LIST = 5,   /* Also a tuple, such as several results. */
  KEYWAY_OBJECT = 6, /* One of the framework's, such as a tensor. Only keyway makes these. */
  KEYWAY_DEFAULT = 7 /* As an argument, the schema's default. */
};

/* It owns nothing, and may be copied for as long as what it came from lives. */
typedef struct keyway_value {
  int32_t kind;
  int32_t is_writable; /* For an object, whether it may be an argument that has a write mark. */
  union {
    int64_t integer; /* Also for a bool. */
    double real;
    struct {
      const char* data; /* It need not end in a NUL. */
      size_t size;
    } string;
    struct {
      const struct keyway_value* items;
      size_t size;
    } list;
    struct {
      void* address;
      const void* type;
    } object;
  } as;
} keyway_value;

/* Owns a value and all its parts, until it is freed. Freeing null does nothing. */
typedef struct keyway_owned keyway_owned;
KEYWAY_C_API const keyway_value* keyway_owned_value(const keyway_owned* owned);
KEYWAY_C_API void keyway_owned_free(keyway_owned* owned);

/* An object that describes itself as a number, such as a framework's Scalar, as that number. A
 * number stays as it is. */
KEYWAY_C_API keyway_status keyway_to_number(const keyway_value* value, keyway_value* number);

/* Tensors in DLPack's form, if the host has offered that with ExposeToC. Both share the memory. The
 * caller of the first must call the result's deleter. The second takes `tensor` over on success. */
struct DLManagedTensorVersioned;
KEYWAY_C_API keyway_status keyway_to_dlpack(const keyway_value* value,
                                            struct DLManagedTensorVersioned** tensor);
KEYWAY_C_API keyway_status keyway_from_dlpack(struct DLManagedTensorVersioned* tensor,
                                              keyway_owned** owned);

/* Keys and libraries */

/* A set of keys, with a bit for each. One key is a set of one. */
typedef uint64_t keyway_keys;

/* Owns registrations, and undoes them when it is freed. One thread at a time may use it. Errors
 * and the dispatch trace call it by `name`. */
typedef struct keyway_library keyway_library;
KEYWAY_C_API keyway_status keyway_library_new(const char* name, keyway_library** library);
KEYWAY_C_API void keyway_library_free(keyway_library* library);

KEYWAY_C_API keyway_status keyway_find_key(const char* name, keyway_keys* key);

/* New keys, of which a process can have four of each kind. Each lasts as long as its library. A
 * backend outranks the declared ones. A layer ranks just above `above`, or if that is zero, above
 * the declared layers. */
KEYWAY_C_API keyway_status keyway_add_backend(keyway_library* library, const char* name,
                                              keyway_keys* key);
KEYWAY_C_API keyway_status keyway_add_layer(keyway_library* library, const char* name,
                                            keyway_keys above, keyway_keys* key);

/* Adds `key` to the calls of every thread, for as long as the library lives. */
KEYWAY_C_API keyway_status keyway_include_everywhere(keyway_library* library, keyway_keys key);

/* Operators. They, and their names, last for ever. Finding or defining one takes a lock. */

typedef struct keyway_operator keyway_operator;
KEYWAY_C_API keyway_status keyway_define(const char* schema, const keyway_operator** op);
KEYWAY_C_API keyway_status keyway_find_operator(const char* full_name, const keyway_operator** op);
KEYWAY_C_API const char* keyway_operator_name(const keyway_operator* op);

/* Calls an operator. The arguments are in the schema's order, and those after `count` have their
 * defaults. A result that refers to an argument is valid only while that is. `result` may be null.
 */
KEYWAY_C_API keyway_status keyway_call_operator(const keyway_operator* op, const keyway_value* args,
                                                size_t count, keyway_owned** result);
/* Like keyway_call_operator, but it dispatches on `keys` alone, and raises no event. */
KEYWAY_C_API keyway_status keyway_redispatch_operator(const keyway_operator* op, keyway_keys keys,
                                                      const keyway_value* args, size_t count,
                                                      keyway_owned** result);

/* Kernels */

/* A call in progress. It and its arguments belong to the kernel's thread, until the kernel returns.
 */
typedef struct keyway_call keyway_call;

/* `run` must set the result, if there is one, or pass the call on. If it returns an error, the
 * caller gets the thread's latest failure: a C++ caller as an exception, and as the very one that
 * was thrown if it came from C++. It may run on many threads at once.
 *
 * `destroy` may be null, which makes calls a little quicker. It is called once the library has gone
 * and the last call has left the kernel, or at once if registering fails. */
typedef struct keyway_kernel {
  keyway_status (*run)(void* state, keyway_call* call, const keyway_value* args, size_t count);
  void* state;
  void (*destroy)(void* state);
} keyway_kernel;

/* With this flag, a kernel goes on top of one that is already there. Without it, that is an error.
 */
enum { KEYWAY_OVERRIDE = 1 };

/* `place` is a key, or a layer together with a backend, or zero for a default kernel. If `op` is
 * null, the kernel is the fallback for every operator that has nothing else there. */
KEYWAY_C_API keyway_status keyway_add_kernel(keyway_library* library, const keyway_operator* op,
                                             keyway_keys place, keyway_kernel kernel,
                                             uint32_t flags);

KEYWAY_C_API const keyway_operator* keyway_operator_of(const keyway_call* call);
/* The call's keys below the kernel's own. */
KEYWAY_C_API keyway_keys keyway_keys_below(const keyway_call* call);
/* Copies `value` into the result. An operator that returns a reference gets the argument that has
 * its alias mark, and `value` may then be null. */
KEYWAY_C_API keyway_status keyway_set_result(keyway_call* call, const keyway_value* value);
/* These pass the call on: to the keys below, and to what the kernel hides at its own key. They may
 * consume the arguments. */
KEYWAY_C_API keyway_status keyway_redispatch(keyway_call* call);
KEYWAY_C_API keyway_status keyway_decline(keyway_call* call);

/* Events, for a runtime that dispatches by itself. external_events.h has their rules and costs. */

typedef struct keyway_input {
  const char* dtype; /* Null for a number. */
  size_t rank;
  const int64_t* sizes;
  const int64_t* strides; /* In elements. May be null. */
  double number;
} keyway_input;

/* Room for an event that has begun. It may be copied. */
typedef struct keyway_event {
  uint64_t opaque[16];
} keyway_event;

/* Names an operator of that runtime, which has this many inputs. Call it once for each. */
KEYWAY_C_API keyway_status keyway_declare(const char* name, size_t input_count,
                                          const keyway_operator** op);

/* What is being watched, so that a runtime need gather no more. */
enum { KEYWAY_WANTS_EVENTS = 1, KEYWAY_WANTS_INPUTS = 2 };
KEYWAY_C_API uint32_t keyway_interest(void);

/* Each begins an event, which keyway_end must end exactly once. `inputs`, `backend` and `label` may
 * be null or zero. A label, such as a node's name, is what a summary can group by. The operator
 * then runs in a scope that is called "labelled". */
KEYWAY_C_API void keyway_begin_operator(keyway_event* event, const keyway_operator* op,
                                        const keyway_input* inputs, keyway_keys backend,
                                        const char* label);
KEYWAY_C_API void keyway_begin_scope(keyway_event* event, const char* name, const char* label);
KEYWAY_C_API void keyway_end(const keyway_event* event);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif /* KEYWAY_DISPATCHER_C_API_H_ */
