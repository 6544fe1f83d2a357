#include "model/input_tracing.h"

#include "base/dictionary.h"
#include "model/input_tags.h"

#include <stdlib.h>

enum { ELEMENTS_MAX = 1 << 25 };

struct tracer {
    struct ps_trace *trace;
    struct ps_arena *arena;
    const struct ps_model *model, *other;
    struct ps_dictionary shared; /* the tags of the other model's inputs */
    size_t element_count;
    struct ps_error *err;
};

static struct ps_span span_of(const uint64_t *tag)
{
    return (struct ps_span){(const uint8_t *)tag, sizeof *tag};
}

static int allocate(struct tracer *t, struct ps_traced_elements *elements, size_t count)
{
    t->element_count += count;
    if (t->element_count > ELEMENTS_MAX)
        return ps_fail(
            t->err,
            "a model that changes its inputs may compute at most 2^25 numbers for a record");
    elements->items = ps_arena_allocate(t->arena, count, sizeof *elements->items, t->err);
    elements->count = count;
    return elements->items ? 0 : -1;
}

/* For free(). */
static uint64_t *list_tags(const struct ps_model *model, const struct ps_value *value,
                           struct ps_error *err)
{
    uint64_t *tags = ps_allocate(ps_input_tag_count(model, value) + 1, sizeof *tags, err);
    if (tags)
        ps_input_tags(model, value, tags);
    return tags;
}

static int collect_shared(struct tracer *t, const struct ps_value *value)
{
    uint64_t *tags = list_tags(t->other, value, t->err);
    int result = tags ? 0 : -1;
    for (size_t i = 0, count = ps_input_tag_count(t->other, value); result == 0 && i < count; i++)
        result = ps_dictionary_add(&t->shared, span_of(&tags[i]), t->err) < 0 ? -1 : 0;
    free(tags);
    return result;
}

static int trace_input(struct tracer *t, const struct ps_value *value, struct ps_traced_elements *y)
{
    if (allocate(t, y, ps_input_tag_count(t->model, value)) < 0)
        return -1;
    uint64_t *tags = list_tags(t->model, value, t->err);
    if (!tags)
        return -1;
    bool is_lookup = value->kind == PS_VALUE_INDICES;
    for (size_t i = 0; i < y->count; i++) {
        y->items[i].tag = tags[i];
        if (ps_dictionary_find(&t->shared, span_of(&tags[i])) >= 0)
            continue;
        y->items[i].state = is_lookup ? PS_ELEMENT_ZERO : PS_ELEMENT_NEW;
        if (is_lookup)
            t->trace->gains_keys[t->model->features.lookups[value->place].table] = true;
    }
    free(tags);
    return 0;
}

/* A unit points to itself until it meets an element that names it. */
static struct ps_traced_element resolve(struct ps_traced_element e)
{
    while (e.unit && e.unit->unit != e.unit)
        e = *e.unit;
    return e;
}

/* A layer that is as wide as its inputs, as in a cross network, has a unit for each of them. Which
 * unit is whose shows where the two are added or multiplied. */
static void bind(struct ps_traced_element *a, struct ps_traced_element *b)
{
    *a = resolve(*a);
    *b = resolve(*b);
    struct ps_traced_element *unit = a->unit ? a : b;
    const struct ps_traced_element *partner = a->unit ? b : a;
    if (!unit->unit || a->unit == b->unit)
        return;
    struct ps_traced_element bound = {partner->tag, .unit = partner->unit};
    bound.state = partner->state == PS_ELEMENT_SHARED ? PS_ELEMENT_SHARED : PS_ELEMENT_NEW;
    *unit->unit = bound;
    *unit = bound;
}

static void mute(struct tracer *t, struct ps_traced_element e)
{
    if (e.state == PS_ELEMENT_NEW && e.layer)
        t->trace->tensors[e.layer - 1].is_muted = true;
}

/* A shared element stays what it was if what is added to it starts at 0. */
static struct ps_traced_element add(struct tracer *t, struct ps_traced_element a,
                                    struct ps_traced_element b)
{
    if (a.state == PS_ELEMENT_SHARED && b.state == PS_ELEMENT_SHARED)
        return (struct ps_traced_element){a.tag + b.tag, .unit = a.unit};
    bool keeps_second = b.state == PS_ELEMENT_SHARED || a.state == PS_ELEMENT_ZERO;
    mute(t, keeps_second ? a : b);
    return keeps_second ? b : a;
}

static struct ps_traced_element multiply(struct ps_traced_element a, struct ps_traced_element b)
{
    struct ps_traced_element y = {ps_random_draw(a.tag, b.tag),
                                  .layer = a.layer ? a.layer : b.layer, .unit = a.unit};
    if (a.state == PS_ELEMENT_ZERO || b.state == PS_ELEMENT_ZERO)
        y.state = PS_ELEMENT_ZERO;
    else if (a.state == PS_ELEMENT_NEW || b.state == PS_ELEMENT_NEW)
        y.state = PS_ELEMENT_NEW;
    return y;
}

static struct ps_traced_element sum(struct tracer *t, const struct ps_traced_element *x,
                                    size_t count, size_t stride)
{
    struct ps_traced_element total = resolve(x[0]);
    for (size_t k = 1; k < count; k++)
        total = add(t, total, resolve(x[k * stride]));
    total.unit = NULL;
    return total;
}

static struct ps_traced_element leave_zero(struct ps_traced_element e)
{
    e.state = e.state == PS_ELEMENT_SHARED ? PS_ELEMENT_SHARED : PS_ELEMENT_NEW;
    e.layer = 0;
    return e;
}

static bool keeps_zero(const struct ps_node *node)
{
    enum ps_unary unary = node->attributes.unary;
    if (node->op == PS_OP_UNARY)
        return unary == PS_UNARY_SQRT || unary == PS_UNARY_ABS;
    return node->op == PS_OP_COPY || node->op == PS_OP_SCALE || node->op == PS_OP_RELU ||
           node->op == PS_OP_TANH || node->op == PS_OP_GELU;
}

/* The element i of the result of an op without weights. */
static struct ps_traced_element trace_element(struct tracer *t, const struct ps_node *node,
                                              size_t i)
{
    const struct ps_traced_elements *values = t->trace->values;
    struct ps_traced_element *x = values[node->inputs[0]].items,
                             *other = values[node->inputs[1]].items;
    const struct ps_axis a = node->attributes.axis;
    size_t first = node->attributes.in.channels, all = node->attributes.out.channels;
    size_t count = values[node->inputs[0]].count;
    switch (node->op) {
    case PS_OP_EMBED:
        return (struct ps_traced_element){ps_random_draw(x[i / all].tag, i % all),
                                          x[i / all].state};
    case PS_OP_ADD:
    case PS_OP_MULTIPLY:
        bind(&x[i], &other[i]);
        return node->op == PS_OP_ADD ? add(t, x[i], other[i]) : multiply(x[i], other[i]);
    case PS_OP_SUM:
        return sum(t, x + i / a.inner * a.size * a.inner + i % a.inner, a.size, a.inner);
    case PS_OP_PAIRS:
        return sum(t, x + i, count / first, first);
    case PS_OP_DOTS: {
        size_t slot = (size_t)sqrt(2 * (double)i);
        while (ps_dot_position(slot + 1, 0) <= i)
            slot++;
        size_t earlier = i - ps_dot_position(slot, 0);
        return multiply(resolve(x[slot * first]), resolve(x[earlier * first]));
    }
    case PS_OP_BROADCAST:
        return x[i / a.inner / a.size * a.inner + i % a.inner];
    case PS_OP_SLICE:
        return x[(i / (a.count * a.inner) * a.size + a.first) * a.inner + i % (a.count * a.inner)];
    case PS_OP_TRANSPOSE:
        return x[i % a.size * a.inner + i / a.size];
    case PS_OP_CONCAT:
        return i % all < first ? x[i / all * first + i % all]
                               : other[i / all * (all - first) + i % all - first];
    default:
        if (count != values[node->outputs[0]].count)
            return (struct ps_traced_element){ps_random_draw(node->op, i)};
        return keeps_zero(node) ? x[i] : leave_zero(x[i]);
    }
}

/* One of a node's tensors. */
struct weights {
    const struct ps_tensor *own, *other; /* the second is NULL if the other model lacks it */
    struct ps_traced_tensor *traced;
    uint32_t layer;
    uint64_t tag;
};

static struct weights weights_of(const struct tracer *t, ps_value_id id)
{
    const struct ps_layout *layout = &t->model->layout;
    const struct ps_tensor *own = ps_layout_at(layout, t->model->graph.values[id].place);
    size_t number = (size_t)(own - layout->tensors);
    return (struct weights){own, ps_layout_find(&t->other->layout, own->name),
                            &t->trace->tensors[number], (uint32_t)number + 1,
                            ps_random_key(0, own->name)};
}

static void trace_dense(struct weights w, struct ps_traced_elements x, struct ps_traced_elements y)
{
    bool is_zero = true;
    for (size_t i = 0; i < x.count; i++)
        is_zero &= resolve(x.items[i]).state == PS_ELEMENT_ZERO;
    size_t other_count = w.other ? ps_shape_channels(&w.other->shape) : 0;
    for (size_t j = 0; j < y.count; j++) {
        struct ps_traced_element *e = &y.items[j];
        e->tag = ps_random_draw(w.tag, j);
        if (j >= other_count)
            e->state = is_zero ? PS_ELEMENT_ZERO : PS_ELEMENT_NEW;
        if (!w.other)
            e->layer = w.layer;
        else if (other_count != y.count)
            e->unit = e;
    }
    *w.traced = (struct ps_traced_tensor){x, y};
}

/* A channel is shared if any of its elements is. Returns the number of those. */
static size_t name_channels(struct ps_traced_elements channels, struct ps_traced_elements x)
{
    size_t shared_count = 0;
    for (size_t c = 0; c < channels.count; c++) {
        size_t i = c;
        while (i + channels.count < x.count && resolve(x.items[i]).state != PS_ELEMENT_SHARED)
            i += channels.count;
        channels.items[c] = x.items[i];
        shared_count += resolve(x.items[i]).state == PS_ELEMENT_SHARED;
    }
    return shared_count;
}

static struct ps_traced_element add_new_bias(struct tracer *t, struct weights w,
                                             struct ps_traced_element x)
{
    if (w.own->init_range == 0 && w.own->init_mean == 0)
        return x;
    if (x.state == PS_ELEMENT_SHARED) {
        w.traced->is_muted = true;
        return x;
    }
    if (x.layer)
        t->trace->tensors[x.layer - 1].bias = w.layer;
    x.state = PS_ELEMENT_NEW;
    return x;
}

/* For an op whose tensors have a number for each channel. */
static int trace_channels(struct tracer *t, const struct ps_node *node, struct ps_traced_elements x,
                          struct ps_traced_elements y)
{
    struct weights w = weights_of(t, node->inputs[1]);
    struct ps_traced_elements channels;
    if (allocate(t, &channels, ps_shape_channels(&w.own->shape)) < 0)
        return -1;
    bool is_bias = node->op == PS_OP_BIAS;
    bool keeps_zeros = node->op == PS_OP_BATCH_NORM || (is_bias && w.own->init_range == 0);
    /* A layer may go from being only a bias to having weights too. */
    bool is_all_that_is_shared = name_channels(channels, x) == 0 && is_bias && w.other &&
                                 ps_shape_equal(&w.own->shape, &w.other->shape);
    for (size_t c = 0; is_all_that_is_shared && c < channels.count; c++)
        channels.items[c] = (struct ps_traced_element){ps_random_draw(w.tag, c)};
    for (size_t i = 0; i < x.count; i++) {
        struct ps_traced_element channel = resolve(channels.items[i % channels.count]);
        if (is_all_that_is_shared)
            y.items[i] = add(t, channel, x.items[i]);
        else if (is_bias && !w.other)
            y.items[i] = add_new_bias(t, w, x.items[i]);
        else if (keeps_zeros && (channel.state != PS_ELEMENT_SHARED || !w.other))
            y.items[i] = x.items[i];
        else
            y.items[i] = leave_zero(x.items[i]);
    }
    for (size_t i = 1; i < PS_OP_INPUTS_MAX && node->inputs[i]; i++)
        weights_of(t, node->inputs[i]).traced->columns = channels;
    return 0;
}

static int trace_node(struct tracer *t, const struct ps_node *node)
{
    struct ps_traced_elements x = t->trace->values[node->inputs[0]],
                              *y = &t->trace->values[node->outputs[0]];
    if (allocate(t, y, ps_shape_count(&t->model->graph.values[node->outputs[0]].shape)) < 0)
        return -1;
    if (node->op == PS_OP_BIAS || node->op == PS_OP_BATCH_NORM || node->op == PS_OP_LAYER_NORM)
        return trace_channels(t, node, x, *y);
    if (node->op == PS_OP_DENSE) {
        trace_dense(weights_of(t, node->inputs[1]), x, *y);
        return 0;
    }
    if (node->op == PS_OP_STANDARDIZE)
        weights_of(t, node->inputs[1]).traced->columns = x;
    for (size_t i = 0; i < y->count; i++)
        y->items[i] = trace_element(t, node, i);
    return 0;
}

static void resolve_all(struct ps_traced_elements elements)
{
    for (size_t i = 0; i < elements.count; i++)
        elements.items[i] = resolve(elements.items[i]);
}

static int trace_graph(struct tracer *t)
{
    const struct ps_graph *graph = &t->model->graph;
    for (size_t v = 1; v < t->other->graph.value_count; v++)
        if (collect_shared(t, &t->other->graph.values[v]) < 0)
            return -1;
    for (size_t v = 1; v < graph->value_count; v++)
        if (trace_input(t, &graph->values[v], &t->trace->values[v]) < 0)
            return -1;
    for (size_t n = 0; n < graph->node_count; n++)
        if (trace_node(t, &graph->nodes[n]) < 0)
            return -1;
    for (size_t v = 1; v < graph->value_count; v++)
        resolve_all(t->trace->values[v]);
    for (size_t i = 0; i < t->model->layout.tensor_count; i++) {
        const struct ps_traced_tensor *tensor = &t->trace->tensors[i];
        resolve_all(tensor->columns);
        if (tensor->is_muted && tensor->bias)
            t->trace->tensors[tensor->bias - 1].is_muted = true;
    }
    return 0;
}

int ps_trace_inputs(struct ps_trace *trace, struct ps_arena *arena, const struct ps_model *model,
                    const struct ps_model *other, struct ps_error *err)
{
    *trace = (struct ps_trace){
        ps_arena_allocate(arena, model->graph.value_count, sizeof *trace->values, err),
        ps_arena_allocate(arena, model->layout.tensor_count, sizeof *trace->tensors, err)};
    struct tracer t = {trace, arena, model, other, .err = err};
    int result = trace->values && trace->tensors ? trace_graph(&t) : -1;
    ps_dictionary_free(&t.shared);
    return result;
}
