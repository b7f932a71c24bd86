/* Profiling sessions in C99. The rules of dispatcher/c_api.h hold here too. KEYWAY_PROFILE works
 * with none of these functions. */

#ifndef KEYWAY_PROFILER_PLUGIN_C_API_H_
#define KEYWAY_PROFILER_PLUGIN_C_API_H_

/* NOLINTBEGIN(modernize-*, readability-identifier-naming, performance-enum-size): this is C. */

#include <stdint.h>
#include <stdio.h>

#include "keyway/dispatcher/c_api.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What a session records beside events, as the fields of keyway::profiler::Options do. */
enum { KEYWAY_SHAPES = 1, KEYWAY_STACKS = 2, KEYWAY_CUDA = 4 };

/* What splits a table's rows, beside the name. The first two need KEYWAY_SHAPES. */
enum { KEYWAY_BY_SHAPES = 1, KEYWAY_BY_DTYPE = 2, KEYWAY_BY_BACKEND = 4, KEYWAY_BY_LABEL = 8 };

/* It records every thread, from its start until it is stopped or freed. One thread at a time may
 * use it. Freeing null does nothing. */
typedef struct keyway_session keyway_session;
KEYWAY_C_API keyway_status keyway_session_start(uint32_t flags, keyway_session** session);
KEYWAY_C_API keyway_status keyway_session_step(keyway_session* session);
KEYWAY_C_API keyway_status keyway_session_stop(keyway_session* session);
KEYWAY_C_API void keyway_session_free(keyway_session* session);

/* Each uses what has been recorded so far. The table has the rows with the most self time first.
 * The trace is in the format that `path` ends in: .json, .json.gz or .pftrace. */
KEYWAY_C_API keyway_status keyway_session_print(const keyway_session* session, uint32_t group_by,
                                                FILE* out);
KEYWAY_C_API keyway_status keyway_session_export(const keyway_session* session, const char* path);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, readability-identifier-naming, performance-enum-size) */

#endif /* KEYWAY_PROFILER_PLUGIN_C_API_H_ */
