#include "model/widening.h"

#include "base/dictionary.h"
#include "model/input_tracing.h"

/* Keeping a parameter's value may bring other branches, with further numbers to keep. */
enum { BUILDS_MAX = 16 };

struct planner {
    struct ps_widening_config config;
    struct ps_arena *arena, scratch;
    struct ps_model saved, job;
    struct ps_trace saved_trace, job_trace;
    struct ps_settings *kept;
    struct ps_error *err;
};

static const struct ps_counted_number *find_counted(const struct ps_model *model, const char *key)
{
    for (size_t i = 0; i < model->counted_count; i++)
        if (strcmp(model->counted[i].key, key) == 0)
            return &model->counted[i];
    return NULL;
}

static bool has_shared(struct ps_traced_elements elements)
{
    for (size_t i = 0; i < elements.count; i++)
        if (elements.items[i].state == PS_ELEMENT_SHARED)
            return true;
    return false;
}

/* A factor that only the job's model applies must not change what the saved one computes too. */
static double value_to_keep(const struct planner *p, const struct ps_counted_number *number)
{
    const struct ps_counted_number *saved = find_counted(&p->saved, number->key);
    if (saved)
        return saved->value;
    return has_shared(p->job_trace.values[number->operand]) ? number->neutral : number->value;
}

static int keep(struct planner *p, const char *key, double value)
{
    struct ps_setting item = {ps_arena_print(p->arena, p->err, "%s", key),
                              ps_arena_print(p->arena, p->err, "%.17g", value)};
    if (!item.key || !item.value || ps_settings_add(p->kept, p->arena, item, p->err) < 0)
        return -1;
    return ps_settings_add(&p->config.job.parameters, &p->scratch, item, p->err);
}

/* Returns the number of values that are now kept, or -1. A parameter goes first and alone, since
 * the other numbers may follow from it. */
static int keep_numbers(struct planner *p)
{
    int count = 0;
    for (size_t i = 0; i < p->job.counted_count; i++) {
        const struct ps_counted_number *number = &p->job.counted[i];
        double value = value_to_keep(p, number);
        if (value == number->value)
            continue;
        if (keep(p, number->key, value) < 0)
            return -1;
        count++;
        if (!number->operand)
            break;
    }
    return count;
}

static int build_models(struct planner *p)
{
    struct ps_widening_config *c = &p->config;
    const struct ps_settings given = c->job.parameters;
    c->job.parameters = (struct ps_settings){0};
    for (size_t i = 0; i < given.count; i++)
        if (ps_settings_add(&c->job.parameters, &p->scratch, given.items[i], p->err) < 0)
            return -1;
    if (ps_model_build(&p->saved, &p->scratch, &c->saved, c->saved_schema, PS_MODEL_EVAL, p->err) <
        0)
        return -1;
    int kept_count = 1;
    for (size_t i = 0; kept_count > 0 && i < BUILDS_MAX; i++) {
        if (ps_model_build(&p->job, &p->scratch, &c->job, c->job_schema, PS_MODEL_EVAL, p->err) <
                0 ||
            ps_trace_inputs(&p->job_trace, &p->scratch, &p->job, &p->saved, p->err) < 0)
            return -1;
        kept_count = keep_numbers(p);
    }
    if (kept_count > 0)
        return ps_fail(p->err, "the model has over %d parameters that count its fields",
                       BUILDS_MAX - 2);
    return kept_count < 0
               ? -1
               : ps_trace_inputs(&p->saved_trace, &p->scratch, &p->saved, &p->job, p->err);
}

/* An axis of a tensor, with its elements if it belongs to inputs. */
struct axis {
    struct ps_traced_elements elements;
    size_t count;
};

static size_t count_shared(struct axis axis)
{
    size_t count = axis.count;
    for (size_t i = 0; axis.elements.items && i < axis.elements.count; i++)
        count -= axis.elements.items[i].state != PS_ELEMENT_SHARED;
    return count;
}

/* A tag may come several times, as in concat(x, relu(x)), and then its occurrences go in order. The
 * key is a tag and the number of its occurrence, which this raises to the first that is unseen. */
static int add_occurrence(struct ps_dictionary *seen, uint64_t key[2], struct ps_error *err)
{
    struct ps_span span = {(const uint8_t *)key, 2 * sizeof *key};
    while (ps_dictionary_find(seen, span) >= 0)
        key[1]++;
    return ps_dictionary_add(seen, span, err) < 0 ? -1 : 0;
}

/* Returns the number of saved elements that have a place, or -1. */
static int64_t match_tags(size_t *places, struct ps_traced_elements saved,
                          struct ps_traced_elements job, struct ps_error *err)
{
    struct ps_dictionary positions = {0}, seen = {0};
    int result = 0;
    int64_t count = 0;
    for (size_t i = 0; result == 0 && i < job.count; i++)
        result = add_occurrence(&positions, (uint64_t[2]){job.items[i].tag}, err);
    for (size_t i = 0; result == 0 && i < saved.count; i++) {
        uint64_t key[2] = {saved.items[i].tag};
        places[i] = PS_NO_PLACE;
        if (saved.items[i].state != PS_ELEMENT_SHARED)
            continue;
        result = add_occurrence(&seen, key, err);
        int64_t position =
            ps_dictionary_find(&positions, (struct ps_span){(const uint8_t *)key, sizeof key});
        if (position >= 0 && job.items[position].state == PS_ELEMENT_SHARED) {
            places[i] = (size_t)position;
            count++;
        }
    }
    ps_dictionary_free(&positions);
    ps_dictionary_free(&seen);
    return result < 0 ? -1 : count;
}

/* Returns 1 if the axes match, 0 if not, or -1. */
static int match_axes(struct planner *p, size_t **places, struct axis saved, struct axis job)
{
    *places = ps_arena_allocate(p->arena, saved.count, sizeof **places, p->err);
    if (!*places)
        return -1;
    size_t saved_shared = count_shared(saved), job_shared = count_shared(job);
    if (saved.count == job.count && saved_shared == saved.count && job_shared == job.count) {
        for (size_t i = 0; i < saved.count; i++)
            (*places)[i] = i;
        return 1;
    }
    if (!saved.elements.items || !job.elements.items)
        return 0;
    int64_t count = match_tags(*places, saved.elements, job.elements, p->err);
    if (count < 0)
        return -1;
    /* A model may have zeros stand in for a kind of field that it lacks. Their weights can go if
     * the two functions will be compared, or are meant to differ. */
    bool may_leave_some = p->config.excepted->count == 0 || p->config.drops_inputs;
    return (size_t)count == job_shared && (may_leave_some || (size_t)count == saved_shared);
}

static struct axis rows_of(const struct ps_tensor *tensor, const struct ps_traced_tensor *traced)
{
    return (struct axis){traced->rows,
                         ps_shape_count(&tensor->shape) / ps_shape_channels(&tensor->shape)};
}

static struct axis columns_of(const struct ps_tensor *tensor, const struct ps_traced_tensor *traced)
{
    return (struct axis){traced->columns, ps_shape_channels(&tensor->shape)};
}

static int place_tensor(struct planner *p, struct ps_widened_tensor *w,
                        const struct ps_tensor *saved, size_t number)
{
    const struct ps_tensor *job = &p->job.layout.tensors[number];
    const struct ps_traced_tensor *from = &p->saved_trace.tensors[saved - p->saved.layout.tensors],
                                  *to = &p->job_trace.tensors[number];
    w->saved_column_count = ps_shape_channels(&saved->shape);
    int matches = saved->kind == job->kind;
    if (matches > 0)
        matches = match_axes(p, &w->rows, rows_of(saved, from), rows_of(job, to));
    if (matches > 0)
        matches = match_axes(p, &w->columns, columns_of(saved, from), columns_of(job, to));
    if (matches != 0)
        return matches < 0 ? -1 : 0;
    return ps_fail(
        p->err,
        "its %s %s has no clear place in the model's %s; --init-except NAME leaves a layer out",
        saved->name, ps_shape_to_text(&saved->shape).text, ps_shape_to_text(&job->shape).text);
}

static bool is_excepted(const struct planner *p, const char *name)
{
    return ps_name_is_in_any_scope(name, p->config.excepted);
}

static int plan_tensor(struct planner *p, struct ps_widened_tensor *w, size_t number)
{
    const struct ps_tensor *job = &p->job.layout.tensors[number],
                           *saved = ps_layout_find(&p->saved.layout, job->name);
    const struct ps_traced_tensor *traced = &p->job_trace.tensors[number];
    struct axis rows = rows_of(job, traced);
    w->column_count = ps_shape_channels(&job->shape);
    w->is_row_zero = ps_arena_allocate(p->arena, rows.count, sizeof *w->is_row_zero, p->err);
    if (!w->is_row_zero || is_excepted(p, job->name))
        return w->is_row_zero ? 0 : -1;
    for (size_t i = 0; i < rows.count; i++) {
        enum ps_element_state state =
            rows.elements.items ? rows.elements.items[i].state : PS_ELEMENT_SHARED;
        w->is_row_zero[i] =
            saved ? state == PS_ELEMENT_NEW : traced->is_muted && state != PS_ELEMENT_ZERO;
    }
    return saved ? place_tensor(p, w, saved, number) : 0;
}

static int fail_left_over(struct planner *p, const char *name)
{
    return ps_fail(
        p->err,
        "with the new fields the model has no place for its %s; --init-except %s leaves that out",
        name, name);
}

static int check_nothing_is_left(struct planner *p)
{
    const struct ps_layout *saved = &p->saved.layout, *job = &p->job.layout;
    for (size_t i = 0; !p->config.drops_inputs && i < saved->tensor_count; i++)
        if (!is_excepted(p, saved->tensors[i].name) && !ps_layout_find(job, saved->tensors[i].name))
            return fail_left_over(p, saved->tensors[i].name);
    for (const struct ps_table_spec *t = saved->tables; t < saved->tables + saved->table_count;
         t++) {
        const struct ps_table_spec *table = ps_layout_find_table(job, t->name);
        if (!is_excepted(p, t->name) &&
            (table ? table->width != t->width : !p->config.drops_inputs))
            return fail_left_over(p, t->name);
    }
    return 0;
}

static int plan(struct planner *p, struct ps_widening *widening)
{
    if (build_models(p) < 0 || check_nothing_is_left(p) < 0)
        return -1;
    const struct ps_layout *layout = &p->job.layout;
    widening->tensors =
        ps_arena_allocate(p->arena, layout->tensor_count, sizeof *widening->tensors, p->err);
    if (!widening->tensors)
        return -1;
    for (size_t i = 0; i < layout->tensor_count; i++)
        if (plan_tensor(p, &widening->tensors[i], i) < 0)
            return -1;
    for (size_t t = 0; t < layout->table_count; t++)
        widening->has_zero_rows[t] =
            p->job_trace.gains_keys[t] && !is_excepted(p, layout->tables[t].name);
    return 0;
}

int ps_widening_plan(struct ps_widening *widening, struct ps_settings *kept, struct ps_arena *arena,
                     struct ps_widening_config config, struct ps_error *err)
{
    struct planner p = {config, arena, .kept = kept, .err = err};
    int result = plan(&p, widening);
    ps_arena_free(&p.scratch);
    return result;
}

void ps_widening_clear(const struct ps_widening *widening, const struct ps_layout *layout,
                       float *weights)
{
    for (size_t t = 0; widening->tensors && t < layout->tensor_count; t++) {
        const struct ps_widened_tensor *w = &widening->tensors[t];
        float *tensor = weights + layout->tensors[t].offset;
        for (size_t i = 0; i < ps_shape_count(&layout->tensors[t].shape) / w->column_count; i++)
            if (w->is_row_zero[i])
                memset(tensor + i * w->column_count, 0, w->column_count * sizeof *tensor);
    }
}

void ps_widened_tensor_copy(const struct ps_widened_tensor *w, float *out, const float *saved,
                            size_t first, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t row = w->rows[(first + i) / w->saved_column_count],
               column = w->columns[(first + i) % w->saved_column_count];
        if (row != PS_NO_PLACE && column != PS_NO_PLACE)
            out[row * w->column_count + column] = saved[i];
    }
}
