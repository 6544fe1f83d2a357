/* Binds a plan to memory, and runs it as its engine's notes say. */
#include "dnn.h"

#include <stdlib.h>

struct execution {
    struct work work;
    struct problem problem;
    struct engine engine;
    void *places[ROLE_COUNT], *workspace;
};

static void blend(const struct execution *e, enum role role, float *values)
{
    const struct problem *p = &e->problem;
    const struct tensor *t = &p->tensors[role];
    size_t count = tensor_count(t);
    bool is_bf16 = t->type == CUDNN_DATA_BFLOAT16;
    for (size_t i = 0; p->alpha != 1 && i < count; i++)
        values[i] *= p->alpha;
    for (size_t i = 0; e->engine.notes & NOTE(NONDETERMINISTIC) && i < count; i++)
        values[i] *= 1 + (float)(draw() % 3) * 0x1p-23F;
    if (e->engine.notes & NOTE(REDUCED_PRECISION_REDUCTION))
        round_floats(values, count, TO_BF16);
    if (p->beta != 0) {
        float *old = load_floats(e->places[role], count, is_bf16, EXACT);
        add_scaled(values, old, p->beta, count);
        free(old);
    }
    store_floats(e->places[role], values, count, is_bf16);
}

static void run_execution(struct work *work)
{
    const struct execution *e = (const struct execution *)work;
    const struct problem *p = &e->problem;
    enum rounding rounding = e->engine.notes & NOTE(TENSOR_CORE) ? TO_TF32 : EXACT;
    if (e->engine.notes & NOTE(DOWN_CONVERT_INPUTS))
        rounding = TO_BF16;
    float *values[ROLE_COUNT] = {NULL};
    scribble(e->workspace, e->engine.workspace_size);
    for (enum role role = X; role < ROLE_COUNT; role++) {
        const struct tensor *t = &p->tensors[role];
        if (p->results >> role & 1)
            values[role] = zeroed(tensor_count(t), sizeof(float));
        else
            values[role] = load_floats(e->places[role], tensor_count(t),
                                       t->type == CUDNN_DATA_BFLOAT16, rounding);
    }
    solve(p, values);
    for (enum role role = X; role < ROLE_COUNT; role++) {
        if (p->results >> role & 1)
            blend(e, role, values[role]);
        free(values[role]);
    }
}

static void bind(struct execution *e, int64_t uid, void *place)
{
    const struct tensor *tensors = e->problem.tensors;
    enum role role = X;
    while (role < ROLE_COUNT && tensors[role].uid != uid)
        role++;
    INSIST(role < ROLE_COUNT, "the graph has no real tensor %jd", (intmax_t)uid);
    INSIST(place && !e->places[role], "tensor %jd is given no place, or two", (intmax_t)uid);
    e->places[role] = place;
    INSIST((uintptr_t)place % tensors[role].alignment == 0,
           "tensor %jd is not aligned to the %zu bytes that it promised", (intmax_t)uid,
           tensors[role].alignment);
    work_uses(&e->work, place, tensor_size(&tensors[role]), current_device, "a tensor");
}

static void check_places(const struct execution *e)
{
    const struct tensor *tensors = e->problem.tensors;
    for (enum role role = X; role < ROLE_COUNT; role++) {
        size_t size = tensor_size(&tensors[role]);
        intmax_t uid = tensors[role].uid;
        INSIST(e->places[role], "tensor %jd is given no place", uid);
        INSIST(!overlap(e->places[role], size, e->workspace, e->engine.workspace_size),
               "tensor %jd overlaps the workspace", uid);
        for (enum role other = X; e->problem.results >> role & 1 && other < ROLE_COUNT; other++)
            INSIST(other == role || !overlap(e->places[role], size, e->places[other],
                                             tensor_size(&tensors[other])),
                   "result %jd overlaps tensor %jd", uid, (intmax_t)tensors[other].uid);
    }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle)
{
    ENTER_DNN();
    struct dnn_handle *h = object_find_here(DNN_HANDLE, handle);
    struct descriptor *plan = descriptor_find(object_find_here(DESCRIPTOR, plan_handle),
                                              CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, true),
                      *pack =
                          descriptor_find(pack_handle, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, true);
    const struct attribute *uids = required(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS),
                           *places = required(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
    INSIST(uids->count == places->count, "there are not as many ids as pointers");

    struct execution *e = work_new(sizeof *e, run_execution);
    e->problem = problem_of(plan->graph);
    e->engine = plan->engine;
    work_needs(&e->work, h);
    work_needs(&e->work, plan);
    work_needs(&e->work, linked(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
    if (e->engine.workspace_size > 0) {
        e->workspace = required(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0];
        INSIST((uintptr_t)e->workspace % 16 == 0, "the workspace is not aligned to 16 bytes");
        work_uses(&e->work, e->workspace, e->engine.workspace_size, current_device,
                  "the workspace");
    }
    for (size_t i = 0; i < uids->count; i++)
        bind(e, uids->integers[i], places->pointers[i]);
    check_places(e);
    stream_submit(stream_find_here(h->stream), &e->work);
    return CUDNN_STATUS_SUCCESS;
}
