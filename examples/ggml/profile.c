/* Profiles a graph of ggml, llama.cpp's tensor library, through keyway's C API.
 *
 *   cc -std=c99 profile.c -lkeyway -lggml -lggml-base && ./a.out
 *
 * OnNode is all that a program needs. llama.cpp takes it as llama_context_params::cb_eval. With a
 * callback, ggml runs the nodes one at a time, and so does not fuse them. */

#include <stdio.h>
#include <stdlib.h>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml.h"
#include "keyway/profiler_plugin/c_api.h"

enum { kInputs = 2 };

struct Profiler {
  const keyway_operator* operators[GGML_OP_COUNT + GGML_UNARY_OP_COUNT];
  keyway_keys backend;
  keyway_event event;
};

static void Check(keyway_status status) {
  if (status == KEYWAY_OK) return;
  fprintf(stderr, "%s\n", keyway_last_error());
  exit(1);
}

/* ggml calls this before each node, with `ask`, and after it. */
static bool OnNode(struct ggml_tensor* node, bool ask, void* context) {
  struct Profiler* const profiler = context;
  if (!ask) {
    keyway_end(&profiler->event);
    return true;
  }
  if (keyway_interest() == 0) return false;
  const keyway_operator** const op =
      &profiler->operators[node->op == GGML_OP_UNARY ? GGML_OP_COUNT + ggml_get_unary_op(node)
                                                     : node->op];
  if (*op == NULL) Check(keyway_declare(ggml_op_desc(node), kInputs, op));
  keyway_input inputs[kInputs] = {{0}};
  for (int i = 0; i < kInputs && node->src[i] != NULL; ++i) {
    const struct ggml_tensor* const source = node->src[i];
    inputs[i] = (keyway_input){ggml_type_name(source->type), (size_t)ggml_n_dims(source),
                               source->ne, NULL, 0};
  }
  keyway_begin_operator(&profiler->event, *op, inputs, profiler->backend, node->name);
  return true;
}

int main(void) {
  ggml_backend_load_all();
  ggml_backend_t cpu = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL);
  if (cpu == NULL) Check(keyway_fail(KEYWAY_NOT_FOUND, "ggml has no CPU backend"));

  /* A feed-forward block, with one weight in floats and one quantised. All its numbers are zero. */
  struct ggml_context* const context = ggml_init((struct ggml_init_params){1 << 20, NULL, true});
  struct ggml_tensor* const x = ggml_new_tensor_2d(context, GGML_TYPE_F32, 512, 16);
  struct ggml_tensor* const up = ggml_new_tensor_2d(context, GGML_TYPE_F32, 512, 2048);
  struct ggml_tensor* const down = ggml_new_tensor_2d(context, GGML_TYPE_Q8_0, 2048, 512);
  ggml_backend_buffer_t weights = ggml_backend_alloc_ctx_tensors(context, cpu);
  ggml_backend_buffer_clear(weights, 0);
  struct ggml_tensor* y = ggml_set_name(ggml_mul_mat(context, up, x), "up");
  y = ggml_set_name(ggml_gelu(context, y), "activation");
  y = ggml_set_name(ggml_mul_mat(context, down, y), "down");
  struct ggml_cgraph* const graph = ggml_new_graph(context);
  ggml_build_forward_expand(graph, y);

  static struct Profiler profiler;
  keyway_library* library = NULL;
  Check(keyway_library_new("ggml", &library));
  Check(keyway_add_backend(library, ggml_backend_name(cpu), &profiler.backend));
  ggml_backend_sched_t scheduler =
      ggml_backend_sched_new(&cpu, NULL, 1, GGML_DEFAULT_GRAPH_SIZE, false, false);
  ggml_backend_sched_set_eval_callback(scheduler, OnNode, &profiler);

  keyway_session* session = NULL;
  Check(keyway_session_start(KEYWAY_SHAPES, &session));
  for (int i = 0; i < 20; ++i) ggml_backend_sched_graph_compute(scheduler, graph);
  Check(keyway_session_stop(session));
  Check(
      keyway_session_print(session, KEYWAY_BY_DTYPE | KEYWAY_BY_LABEL | KEYWAY_BY_BACKEND, stdout));

  keyway_session_free(session);
  keyway_library_free(library);
  ggml_backend_sched_free(scheduler);
  ggml_backend_buffer_free(weights);
  ggml_free(context);
  ggml_backend_free(cpu);
  return 0;
}
