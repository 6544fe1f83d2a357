#include "graph/fusion.h"

#include <assert.h>
#include <string.h>

struct use {
    size_t count;                 /* of reads; a value that the caller sees has one more */
    const struct ps_node *reader; /* the last */
    const struct ps_node *writer;
    const struct ps_node *sum;     /* over the batch, by channel */
    const struct ps_node *pooling; /* the first reader that pools the value's slots */
    struct ps_fused_op *producer;  /* the convolution whose prologue stores the value */
};

struct fuser {
    const struct ps_graph *graph;
    struct use *uses;           /* by value */
    bool *is_fused;             /* by node */
    struct ps_fused_op *placed; /* by node: a fused op stands where its last node did */
    struct ps_fused_ops *ops;
    struct ps_fuse_rules rules;
};

/* Returns PS_CHAIN_STEP_COUNT for a node that is not elementwise. */
static enum ps_chain_step step_of(const struct ps_node *node)
{
    static const enum ps_op_code ops[PS_CHAIN_SUM] = {
        [PS_CHAIN_NORM_GRADIENT] = PS_OP_BATCH_NORM_GRADIENT,
        [PS_CHAIN_BIAS] = PS_OP_BIAS,
        [PS_CHAIN_NORM] = PS_OP_BATCH_NORM,
        [PS_CHAIN_ADD] = PS_OP_ADD,
        [PS_CHAIN_RELU] = PS_OP_RELU,
        [PS_CHAIN_RELU_GRADIENT] = PS_OP_RELU_GRADIENT};
    for (enum ps_chain_step step = 0; step < PS_CHAIN_SUM; step++)
        if (node->op == ops[step])
            return step;
    bool is_sum = node->op == PS_OP_MOMENTS || node->op == PS_OP_BIAS_GRADIENT ||
                  node->op == PS_OP_BATCH_NORM_WEIGHT_GRADIENT;
    return is_sum ? PS_CHAIN_SUM : PS_CHAIN_STEP_COUNT;
}

/* Whether a node reduces [slots, width] to [width], or is the gradient of one that does. */
static bool pools(const struct ps_node *node, struct ps_extent slots, bool is_gradient)
{
    const struct ps_axis *axis = &node->attributes.axis;
    if (node->op == (is_gradient ? PS_OP_BROADCAST : PS_OP_SUM))
        return axis->size == slots.height && axis->inner == slots.channels;
    return node->op == (is_gradient ? PS_OP_PAIRS_GRADIENT : PS_OP_PAIRS);
}

static void find_uses(struct fuser *f)
{
    const struct ps_graph *graph = f->graph;
    for (size_t id = 0; id < graph->value_count; id++)
        f->uses[id].count = graph->values[id].kind != PS_VALUE_WORK;
    for (const struct ps_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++) {
            f->uses[node->inputs[i]].count++;
            f->uses[node->inputs[i]].reader = node;
        }
        struct use *x = &f->uses[node->inputs[0]];
        if (step_of(node) == PS_CHAIN_SUM)
            x->sum = node;
        if (!x->pooling && pools(node, node->attributes.in, false))
            x->pooling = node;
        f->uses[node->outputs[0]].writer = node;
    }
}

static bool is_unfused(const struct fuser *f, const struct ps_node *node)
{
    return node && !f->is_fused[node - f->graph->nodes];
}

static void add_step(struct fuser *f, struct ps_elementwise_chain *chain,
                     const struct ps_node *node)
{
    enum ps_chain_step step = step_of(node);
    assert(step < PS_CHAIN_STEP_COUNT);
    f->is_fused[node - f->graph->nodes] = true;
    chain->steps[step] = node;
    if (node->op == PS_OP_ADD)
        chain->addend = node->inputs[0] == chain->result ? node->inputs[1] : node->inputs[0];
    if (step != PS_CHAIN_SUM)
        chain->result = node->outputs[0];
}

/* Extends a chain for as long as one elementwise node alone reads its result. Returns the chain's
 * last node. */
static const struct ps_node *extend(struct fuser *f, struct ps_elementwise_chain *chain,
                                    const struct ps_node *last, enum ps_chain_step first_step)
{
    for (;;) {
        const struct use *use = &f->uses[chain->result];
        const struct ps_node *next = use->reader;
        if (use->count != 1 || !is_unfused(f, next) || step_of(next) < first_step ||
            step_of(next) >= PS_CHAIN_SUM ||
            (next->inputs[0] != chain->result && next->op != PS_OP_ADD))
            break;
        add_step(f, chain, next);
        first_step = step_of(next) + 1;
        last = next;
    }
    /* A sum's other inputs come from the forward pass, so the sum can always run early. */
    if (is_unfused(f, f->uses[chain->result].sum))
        add_step(f, chain, f->uses[chain->result].sum);
    return last;
}

/* Whether both nodes are gradients of one convolution. A shared dy is no proof: two convolutions
 * that are added get the same dy, and either may lack one of its gradients. */
static bool is_dx_for(const struct ps_node *node, const struct ps_node *weight_node)
{
    const struct ps_attributes *a = &node->attributes, *b = &weight_node->attributes;
    return node->op == PS_OP_CONV_GRADIENT && node->inputs[0] == weight_node->inputs[0] &&
           memcmp(&a->in, &b->in, sizeof a->in) == 0 && a->size == b->size &&
           a->stride == b->stride && a->pad == b->pad;
}

static struct ps_fused_op single_node(const struct ps_node *node)
{
    return (struct ps_fused_op){
        .kind = PS_FUSED_NODE, .node = node, .attributes = &node->attributes};
}

static void fuse_dense(struct fuser *f, struct ps_fused_op *fused, const struct ps_node **last)
{
    static const enum ps_chain_step steps[] = {PS_CHAIN_BIAS, PS_CHAIN_RELU,
                                               PS_CHAIN_RELU_GRADIENT};
    fused->kind = PS_FUSED_DENSE;
    fused->epilogue.result = fused->node->outputs[0];
    for (size_t i = 0; i < PS_COUNT_OF(steps); i++) {
        const struct use *use = &f->uses[fused->epilogue.result];
        if (use->count == 1 && is_unfused(f, use->reader) && step_of(use->reader) == steps[i] &&
            use->reader->inputs[0] == fused->epilogue.result) {
            add_step(f, &fused->epilogue, use->reader);
            *last = use->reader;
        }
    }
}

/* The pooling has no other input, so it can run as early as the lookup. */
static void fuse_embed(struct fuser *f, struct ps_fused_op *fused)
{
    const struct use *use = &f->uses[fused->node->outputs[0]];
    fused->kind = PS_FUSED_EMBED;
    fused->slots = fused->node->outputs[0];
    fused->pooling = use->pooling;
    if (!use->pooling)
        return;
    f->is_fused[use->pooling - f->graph->nodes] = true;
    if (use->count == 1 && use->pooling->op == PS_OP_SUM)
        fused->slots = 0;
}

/* Returns the node that writes a value, if just one node reads the value. */
static const struct ps_node *private_writer(const struct fuser *f, ps_value_id id)
{
    return f->uses[id].count == 1 ? f->uses[id].writer : NULL;
}

/* Takes nodes that stand before the lookup's gradient, so it must come before start_op. */
static void fuse_embed_gradient(struct fuser *f, const struct ps_node *node)
{
    struct ps_fused_op *fused = &f->placed[node - f->graph->nodes];
    *fused = single_node(node);
    fused->kind = PS_FUSED_EMBED_GRADIENT;
    f->is_fused[node - f->graph->nodes] = true;
    const struct ps_node *writer = private_writer(f, node->inputs[0]);
    bool adds = writer && writer->op == PS_OP_ADD;
    const struct ps_node *term = adds ? private_writer(f, writer->inputs[0]) : writer;
    if (!term || !pools(term, node->attributes.out, true))
        return;
    fused->pooling = term;
    f->is_fused[term - f->graph->nodes] = true;
    if (adds) {
        fused->prologue.result = term->outputs[0];
        add_step(f, &fused->prologue, writer);
        fused->prologue.result = 0;
    }
}

static void start_op(struct fuser *f, const struct ps_node *node)
{
    struct ps_fused_op fused = single_node(node);
    const struct ps_node *last = node;
    bool fuses_all = f->rules.level == PS_FUSE_ALL;
    if (f->rules.level != PS_FUSE_NOTHING && step_of(node) < PS_CHAIN_STEP_COUNT) {
        fused.kind = PS_FUSED_CHAIN;
        fused.node = NULL;
        fused.epilogue.source = fused.epilogue.result = node->inputs[0];
        add_step(f, &fused.epilogue, node);
        if (step_of(node) == PS_CHAIN_SUM)
            fused.epilogue.result = 0;
        else
            last = extend(f, &fused.epilogue, node, step_of(node) + 1);
    } else if (fuses_all && (node->op == PS_OP_DENSE || node->op == PS_OP_DENSE_GRADIENT)) {
        fuse_dense(f, &fused, &last);
    } else if (fuses_all && node->op == PS_OP_EMBED) {
        fuse_embed(f, &fused);
    } else if (fuses_all && ps_op_of(node->op)->family == PS_FAMILY_CONV) {
        fused.kind = node->op == PS_OP_CONV ? PS_FUSED_CONV : PS_FUSED_CONV_GRADIENT;
        fused.prologue.source = node->inputs[0];
        if (node->op == PS_OP_CONV_WEIGHT_GRADIENT) {
            bool has_next = node + 1 < f->graph->nodes + f->graph->node_count;
            fused.weight_node = node;
            fused.node = has_next && is_dx_for(node + 1, node) ? node + 1 : NULL;
        }
    }
    if (fused.kind >= PS_FUSED_CONV && fused.node) {
        f->is_fused[fused.node - f->graph->nodes] = true;
        fused.epilogue.result = fused.node->outputs[0];
        last = extend(f, &fused.epilogue, fused.node, PS_CHAIN_BIAS);
    }
    f->placed[last - f->graph->nodes] = fused;
}

/* Makes the chain that stands right before a convolution that convolution's prologue. */
static void fuse_prologue(struct fuser *f, struct ps_fused_op *conv)
{
    const struct ps_fused_op *previous = f->ops->count ? &f->ops->items[f->ops->count - 1] : NULL;
    ps_value_id id = conv->prologue.source;
    size_t own_count = conv->node && conv->weight_node ? 2 : 1;
    if (!previous || previous->kind != PS_FUSED_CHAIN || previous->epilogue.result != id ||
        ps_fused_op_count_reads(conv, id) != own_count)
        return;
    conv->prologue = previous->epilogue;
    f->ops->count--;
    if (f->uses[id].count == ps_fused_op_count_reads(conv, id))
        conv->prologue.result = 0;
}

/* Rematerialization. Batch norm's input is stored for its own gradient anyway. So if only a
 * convolution's weight gradient reads batch norm's result again, the result is recomputed and not
 * stored. */
static void recompute(struct fuser *f, ps_value_id id, size_t read_count)
{
    struct ps_fused_op *forward = f->uses[id].producer;
    if (!forward || f->uses[id].count != 1 + read_count)
        return;
    f->ops->items[f->ops->count++] =
        (struct ps_fused_op){.kind = PS_FUSED_CHAIN,
                             .epilogue = forward->prologue,
                             .attributes = &forward->prologue.steps[PS_CHAIN_NORM]->attributes};
    forward->prologue.result = 0;
}

static void append(struct fuser *f, struct ps_fused_op fused)
{
    const struct ps_node *weight_node = fused.weight_node;
    bool splits = fused.weight_node && f->rules.splits && f->rules.splits(f->rules.context, &fused);
    if (splits)
        fused.weight_node = NULL;
    bool remains = !splits || fused.node;
    if (fused.kind >= PS_FUSED_CONV && remains)
        fuse_prologue(f, &fused);
    if (weight_node) {
        ps_value_id x = weight_node->inputs[1];
        recompute(f, x, ps_fused_op_count_reads(&fused, x) + (splits ? 1 : 0));
    }
    struct ps_fused_op *added = &f->ops->items[f->ops->count];
    if (remains)
        f->ops->items[f->ops->count++] = fused;
    if (splits)
        f->ops->items[f->ops->count++] = single_node(weight_node);
    if (fused.kind == PS_FUSED_CONV && fused.prologue.steps[PS_CHAIN_NORM] &&
        !fused.prologue.addend)
        f->uses[fused.prologue.result].producer = added;
}

int ps_graph_fuse(const struct ps_graph *graph, struct ps_fuse_rules rules, struct ps_arena *arena,
                  struct ps_fused_ops *ops, struct ps_error *err)
{
    size_t count = graph->node_count;
    *ops = (struct ps_fused_ops){ps_arena_allocate(arena, count, sizeof *ops->items, err)};
    struct fuser f = {.graph = graph, .ops = ops, .rules = rules};
    f.uses = ps_arena_allocate(arena, graph->value_count, sizeof *f.uses, err);
    f.is_fused = ps_arena_allocate(arena, count, sizeof *f.is_fused, err);
    f.placed = ps_arena_allocate(arena, count, sizeof *f.placed, err);
    if (!ops->items || !f.uses || !f.is_fused || !f.placed)
        return -1;
    find_uses(&f);
    for (size_t n = 0; rules.level == PS_FUSE_ALL && n < count; n++)
        if (graph->nodes[n].op == PS_OP_EMBED_GRADIENT)
            fuse_embed_gradient(&f, &graph->nodes[n]);
    for (size_t n = 0; n < count; n++) {
        if (!f.is_fused[n])
            start_op(&f, &graph->nodes[n]);
        if (f.placed[n].attributes)
            append(&f, f.placed[n]);
    }
    for (size_t k = 0; k < ops->count; k++) {
        ops->items[k].weights_end = k > 0 ? ops->items[k - 1].weights_end : 0;
        ps_fused_op_list_values(&ops->items[k], graph);
    }
    for (size_t k = ops->count; k-- > 0;) {
        size_t own_end = ops->items[k].gradient_end;
        ops->items[k].gradient_end = ops->gradient_end;
        ops->gradient_end = PS_MAX(ops->gradient_end, own_end);
    }
    return 0;
}
