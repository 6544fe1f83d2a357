#include "compare.h"

#include "../unit/check.h"

bool op_result_at(const struct op_trial *t, const struct ps_pass *pass, size_t index,
                  struct op_result *result)
{
    const struct ps_model *m = &t->model;
    size_t table = index - m->output_count - 1, tensor = table - m->layout.table_count;
    if (index < m->output_count) {
        *result = (struct op_result){m->outputs[index].name, pass->outputs[index],
                                     pass->batch.count * m->outputs[index].count};
    } else if (index == m->output_count) {
        *result = (struct op_result){"loss", pass->losses, pass->batch.count};
    } else if (t->purpose == PS_MODEL_TRAIN && table < m->layout.table_count) {
        const struct ps_table_spec *rows = &m->layout.tables[table];
        *result = (struct op_result){rows->name, pass->rows[table].gradient,
                                     rows->is_frozen ? 0 : pass->rows[table].count * rows->width,
                                     OP_OF_ROWS};
    } else if (t->purpose == PS_MODEL_TRAIN && tensor < m->layout.tensor_count) {
        const struct ps_tensor *w = &m->layout.tensors[tensor];
        *result = (struct op_result){w->name, pass->gradient + w->offset, ps_shape_count(&w->shape),
                                     OP_OF_TENSOR};
    } else {
        return false;
    }
    return true;
}

struct op_comparison op_comparison_for(const struct op_case *c, double share)
{
    /* One case has a mean 100 times its spread, which costs float inputs two digits. */
    double slack = strstr(c->body, "-100") ? 300 : 1;
    return (struct op_comparison){share * slack, slack};
}

static double largest_of(const float *values, size_t count)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(values[i]));
    return largest;
}

static void compare_above(struct op_comparison *c, double floor, const float *found,
                          const float *wanted, size_t count, const char *what)
{
    double tolerance = c->share * largest_of(wanted, count) + floor * c->slack;
    for (size_t i = 0; i < count && !*c->complaint; i++)
        if (!(fabsf(found[i] - wanted[i]) <= tolerance))
            snprintf(c->complaint, sizeof c->complaint, "%s[%zu] is %g, not %g", what, i,
                     (double)found[i], (double)wanted[i]);
}

void op_compare(struct op_comparison *c, const float *found, const float *wanted, size_t count,
                const char *what)
{
    compare_above(c, 1e-6, found, wanted, count, what);
}

void op_compare_passes(struct op_comparison *c, const struct op_trial *t,
                       const struct ps_pass *found, const struct ps_pass *wanted)
{
    struct op_result f, w;
    for (size_t i = 0; op_result_at(t, found, i, &f) && op_result_at(t, wanted, i, &w); i++) {
        /* A bias before batch norm has a gradient of 0, so both sides give only their rounding. */
        bool is_zero = w.kind == OP_OF_TENSOR && largest_of(w.values, w.count) < 2e-5;
        compare_above(c, is_zero ? 5e-5 : 1e-6, f.values, w.values, w.count, w.name);
    }
}

void op_assert_same_bits(const struct op_trial *t, const struct ps_pass *a, const struct ps_pass *b)
{
    struct op_result x, y;
    for (size_t i = 0; op_result_at(t, a, i, &x) && op_result_at(t, b, i, &y); i++)
        if (x.count > 0 && memcmp(x.values, y.values, x.count * sizeof(float)) != 0)
            fail_msg("the bits of %s differ", x.name);
}
