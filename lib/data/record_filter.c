#include "data/record_filter.h"

#include "schema/time_format.h"

#include <math.h>
#include <stdlib.h>

/* In this order, `and` is the minimum and `or` the maximum. */
enum truth { IS_FALSE, IS_UNKNOWN, IS_TRUE, IS_NO_TIME /* a failure */ };

int ps_filter_values_compare(const void *left, const void *right)
{
    const struct ps_filter_value *a = left, *b = right;
    if (!a->text.data)
        return (a->number > b->number) - (a->number < b->number);
    return ps_span_compare(a->text, b->text);
}

bool ps_filter_step_passes(const struct ps_filter_step *step, const struct ps_filter_value *value)
{
    if (step->op == PS_FILTER_IN)
        return bsearch(value, step->values, step->value_count, sizeof *value,
                       ps_filter_values_compare);
    return step->orders & ps_filter_order(ps_filter_values_compare(value, step->values));
}

/* NaN if it is missing. */
static long double number_at(const struct ps_item_column *c, enum ps_dtype dtype, size_t entry)
{
    if (dtype != PS_I64)
        return ps_dtype_read(dtype, c->entries, entry);
    int64_t integer = ps_integer_read(dtype, c->entries, entry);
    return integer == PS_MISSING_I64 ? NAN : (long double)integer;
}

static enum truth test_entry(const struct ps_filter_step *step, const struct ps_field *field,
                             const struct ps_item_column *c, size_t entry)
{
    struct ps_filter_value value = {0};
    if (c->entry_ends)
        value.text = ps_item_column_string(c, entry);
    else
        value.number = number_at(c, field->dtype, entry);
    bool is_missing = c->entry_ends ? value.text.size == 0 : isnan(value.number);
    if (step->op == PS_FILTER_IS_MISSING)
        return is_missing ? IS_TRUE : IS_FALSE;
    if (is_missing)
        return IS_UNKNOWN;
    if (step->parses_times) {
        int64_t time;
        if (!ps_time_parse(value.text, &time))
            return IS_NO_TIME;
        value = (struct ps_filter_value){(long double)time};
    }
    return ps_filter_step_passes(step, &value) ? IS_TRUE : IS_FALSE;
}

/* A list or an array has a value if any item is that value, and is missing if every item is. */
static enum truth test_items(const struct ps_filter_step *step, const struct ps_item_column *c,
                             const uint8_t *entry_truths, size_t first, size_t end)
{
    size_t count = 0;
    for (size_t i = first; i < end; i++)
        count += entry_truths[c->codes ? c->codes[i] : i] == IS_TRUE;
    bool holds = step->op == PS_FILTER_IS_MISSING ? count == end - first : count > 0;
    return holds ? IS_TRUE : IS_FALSE;
}

/* The truths of the steps so far lie in `stack`, which any growth may move. */
struct evaluation {
    const struct ps_schema *schema;
    struct ps_chunk_view *view;
    struct ps_buffer *stack;
    size_t record_count;
    struct ps_error *err;
};

/* Pushes room for a truth for each record, after which `extra_size` bytes may be used for a while.
 */
static uint8_t *push(struct evaluation *e, size_t extra_size)
{
    uint8_t *truths = ps_buffer_extend(e->stack, e->record_count + extra_size);
    if (ps_buffer_check(e->stack, e->err) < 0)
        return NULL;
    e->stack->size -= extra_size;
    return truths;
}

static int fail_with_text(const struct ps_field *field, struct ps_span text, struct ps_error *err)
{
    ps_time_format_fail(&(struct ps_time_format){0}, text, err);
    ps_error_append(err, "; import the column with --time");
    return ps_fail_prefix(err, "`%s` is text, and is compared with a time", field->name);
}

/* Each entry of a dictionary is tested once. */
static int test_field(struct evaluation *e, const struct ps_filter_step *step)
{
    const struct ps_field *field = &e->schema->fields[step->field];
    const struct ps_item_column *c = ps_chunk_view_read(e->view, step->field, e->err);
    uint8_t *truths = c ? push(e, c->entry_count) : NULL;
    if (!truths)
        return -1;
    uint8_t *entry_truths = truths + e->record_count;
    for (size_t entry = 0; entry < c->entry_count; entry++) {
        entry_truths[entry] = (uint8_t)test_entry(step, field, c, entry);
        if (entry_truths[entry] == IS_NO_TIME)
            return fail_with_text(field, ps_item_column_string(c, entry), e->err);
    }
    size_t length = ps_shape_count(&field->shape);
    for (size_t r = 0; r < e->record_count; r++) {
        if (c->item_ends)
            truths[r] = (uint8_t)test_items(step, c, entry_truths, ps_start_of(c->item_ends, r),
                                            c->item_ends[r]);
        else if (length > 1)
            truths[r] = (uint8_t)test_items(step, c, entry_truths, r * length, (r + 1) * length);
        else
            truths[r] = entry_truths[c->codes ? c->codes[r] : r];
    }
    return 0;
}

/* A view has one column at a time, so the first field's numbers are kept. */
static int compare_fields(struct evaluation *e, const struct ps_filter_step *step)
{
    const struct ps_field *fields = e->schema->fields;
    const struct ps_item_column *c = ps_chunk_view_read(e->view, step->field, e->err);
    uint8_t *truths = c ? push(e, e->record_count * sizeof(long double)) : NULL;
    if (!truths)
        return -1;
    uint8_t *kept = truths + e->record_count;
    for (size_t r = 0; r < e->record_count; r++) {
        long double a = number_at(c, fields[step->field].dtype, c->codes ? c->codes[r] : r);
        memcpy(kept + r * sizeof a, &a, sizeof a);
    }
    c = ps_chunk_view_read(e->view, step->other_field, e->err);
    for (size_t r = 0; c && r < e->record_count; r++) {
        long double a,
            b = number_at(c, fields[step->other_field].dtype, c->codes ? c->codes[r] : r);
        memcpy(&a, kept + r * sizeof a, sizeof a);
        truths[r] = step->orders & ps_filter_order((a > b) - (a < b)) ? IS_TRUE : IS_FALSE;
        if (isnan(a) || isnan(b))
            truths[r] = IS_UNKNOWN;
    }
    return c ? 0 : -1;
}

static void combine(struct evaluation *e, enum ps_filter_op op)
{
    size_t count = e->record_count;
    uint8_t *top = e->stack->data + e->stack->size - count;
    if (op == PS_FILTER_NOT) {
        for (size_t r = 0; r < count; r++)
            top[r] = (uint8_t)(IS_TRUE - top[r]);
        return;
    }
    uint8_t *below = top - count;
    for (size_t r = 0; r < count; r++)
        below[r] = op == PS_FILTER_AND ? PS_MIN(below[r], top[r]) : PS_MAX(below[r], top[r]);
    e->stack->size -= count;
}

int ps_record_filter_route(const void *rule, struct ps_chunk_view *view, uint8_t *routes,
                           struct ps_buffer *scratch, struct ps_error *err)
{
    static const uint8_t route_of[] = {
        [IS_FALSE] = PS_ROUTE_DROPPED, [IS_UNKNOWN] = PS_ROUTE_UNDECIDED, [IS_TRUE] = 0};
    const struct ps_record_filter *filter = rule;
    struct evaluation e = {filter->schema, view, scratch, view->chunk->record_count, err};
    scratch->size = 0;
    for (size_t i = 0; i < filter->step_count; i++) {
        const struct ps_filter_step *step = &filter->steps[i];
        if (step->op >= PS_FILTER_NOT)
            combine(&e, step->op);
        else if ((step->op == PS_FILTER_COMPARE_FIELDS ? compare_fields : test_field)(&e, step) < 0)
            return -1;
    }
    for (size_t r = 0; r < e.record_count; r++)
        routes[r] = route_of[scratch->data[r]];
    return 0;
}
