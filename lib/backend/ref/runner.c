#include "backend/ref/ref.h"

#include "backend/ref/kernel.h"
#include "graph/memory_plan.h"

#include <stdlib.h>

struct runner {
    const struct ps_graph *graph;
    struct ps_arena arena;
    struct ps_memory_plan plan;
    uint8_t *memory;
};

static int describe(const char *device, struct ps_fingerprint *fingerprint, struct ps_error *err)
{
    *fingerprint = (struct ps_fingerprint){"ref, pskit " PS_VERSION};
    return 0;
}

static void close_runner(void *opaque)
{
    struct runner *runner = opaque;
    ps_arena_free(&runner->arena);
    free(runner);
}

static void *open_runner(const struct ps_graph *graph, struct ps_run_config config,
                         struct ps_error *err)
{
    struct runner *runner = ps_allocate(1, sizeof *runner, err);
    if (!runner)
        return NULL;
    runner->graph = graph;
    size_t count = graph->node_count;
    struct ps_stage *stages = ps_arena_allocate(&runner->arena, count, sizeof *stages, err);
    for (size_t n = 0; stages && n < count; n++)
        stages[n] = (struct ps_stage){n, n + 1};
    struct ps_fused_ops ops;
    const struct ps_fuse_rules rules = {.level = PS_FUSE_NOTHING};
    if (stages && ps_graph_fuse(graph, rules, &runner->arena, &ops, err) == 0 &&
        ps_memory_plan_make(&runner->plan, &runner->arena, graph, ops.items, stages, count,
                            config.capacity, PS_VALUE_ALIGNMENT, err) == 0)
        runner->memory = ps_arena_allocate(&runner->arena, runner->plan.shared_size, 1, err);
    if (runner->memory)
        return runner;
    close_runner(runner);
    return NULL;
}

static float *locate(const struct runner *runner, const struct ps_pass *pass, ps_value_id id)
{
    void *outside = ps_pass_locate(pass, &runner->graph->values[id]);
    return outside ? outside : (void *)(runner->memory + runner->plan.offsets[id].offset);
}

static void compute(const struct ps_ref_call *call)
{
    static const struct {
        ps_ref_formula *formula;
        ps_ref_kernel *kernel;
    } families[] = {
        [PS_FAMILY_ACTIVATION] = {.formula = ps_ref_activation},
        [PS_FAMILY_AUGMENT] = {.formula = ps_ref_augment},
        [PS_FAMILY_AXIS_OPS] = {.formula = ps_ref_axis_ops},
        [PS_FAMILY_CONV] = {.formula = ps_ref_conv},
        [PS_FAMILY_ELEMENTWISE] = {.formula = ps_ref_elementwise},
        [PS_FAMILY_EMBEDDING] = {.kernel = ps_ref_embedding},
        [PS_FAMILY_LOSS] = {.kernel = ps_ref_loss},
        [PS_FAMILY_MATMUL] = {.formula = ps_ref_matmul},
        [PS_FAMILY_NORM] = {.kernel = ps_ref_norm},
        [PS_FAMILY_POOLING] = {.kernel = ps_ref_pooling},
    };
    enum ps_op_family family = ps_op_of(call->op)->family;
    if (families[family].kernel)
        families[family].kernel(call);
    else
        ps_ref_fill(call, families[family].formula);
}

static int run(void *opaque, const struct ps_pass *pass, struct ps_error *err)
{
    const struct runner *runner = opaque;
    if (!ps_pass_await_weights(pass, SIZE_MAX))
        return 0;
    for (size_t n = 0; n < runner->graph->node_count; n++) {
        const struct ps_node *node = &runner->graph->nodes[n];
        const struct ps_value *y = &runner->graph->values[node->outputs[0]];
        struct ps_ref_call call = {
            .op = node->op, .a = &node->attributes, .keys = pass->batch.random_keys};
        call.count = pass->batch.count;
        call.result_count = ps_shape_count(&y->shape) * (y->is_batched ? call.count : 1);
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            call.in[i] = locate(runner, pass, node->inputs[i]);
        for (size_t i = 0; i < PS_OP_OUTPUTS_MAX; i++)
            call.out[i] = locate(runner, pass, node->outputs[i]);
        compute(&call);
    }
    return 0;
}

const struct ps_backend ps_ref_backend = {
    .describe = describe, .open = open_runner, .run = run, .close = close_runner};
