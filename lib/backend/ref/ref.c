#include "backend/ref/ref.h"

#include "backend/ref/kernel.h"
#include "graph/plan.h"

#include <stdio.h>
#include <stdlib.h>

struct runner {
    const struct ps_graph *graph;
    struct ps_arena arena;
    struct ps_plan plan;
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
    struct ps_units units;
    if (stages && ps_graph_split(graph, &runner->arena, &units, err) == 0 &&
        ps_plan_make(&runner->plan, &runner->arena, graph, units.items, stages, count,
                     config.capacity, PS_PLAN_ALIGNMENT, err) == 0)
        runner->memory = ps_arena_allocate(&runner->arena, runner->plan.shared_size, 1, err);
    if (runner->memory)
        return runner;
    close_runner(runner);
    return NULL;
}

static float *locate(const struct runner *runner, const struct ps_pass *pass, ps_value_id id)
{
    void *outside = ps_pass_locate(pass, &runner->graph->values[id]);
    return outside ? outside : (void *)(runner->memory + runner->plan.rooms[id].offset);
}

static ps_ref_kernel *kernel_of(enum ps_op_code op)
{
    ps_ref_kernel *const *const tables[] = {ps_ref_pointwise,  ps_ref_spatial, ps_ref_across,
                                            ps_ref_arithmetic, ps_ref_feature, ps_ref_loss};
    size_t t = 0;
    while (t + 1 < PS_COUNT_OF(tables) && !tables[t][op])
        t++;
    return tables[t][op];
}

static int run(void *opaque, const struct ps_pass *pass, struct ps_error *err)
{
    const struct runner *runner = opaque;
    if (!ps_pass_await_weights(pass, SIZE_MAX))
        return 0;
    for (size_t n = 0; n < runner->graph->node_count; n++) {
        const struct ps_node *node = &runner->graph->nodes[n];
        struct ps_ref_call call = {&node->attributes, pass->batch.count, pass->batch.keys};
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            call.in[i] = locate(runner, pass, node->inputs[i]);
        for (size_t i = 0; i < PS_OP_OUTPUTS_MAX; i++)
            call.out[i] = locate(runner, pass, node->outputs[i]);
        kernel_of(node->op)(&call);
    }
    return 0;
}

const struct ps_backend ps_ref_backend = {describe, open_runner, run, close_runner};
