#include "slow_transfer.h"

#include "../unit/check.h"

static bool give_weights(void *context, size_t end)
{
    struct op_transfer *t = context;
    if (++t->asked_count == t->cancel_at)
        return false;
    end = PS_MAX(t->given_end, PS_MIN(end, t->trial->model.layout.count));
    memcpy(t->given + t->given_end, t->weights + t->given_end,
           (end - t->given_end) * sizeof(float));
    t->given_end = end;
    return true;
}

static void take_gradient(void *context, size_t first)
{
    struct op_transfer *t = context;
    if (first >= t->taken_first)
        return;
    t->early_count += first > 0;
    memcpy(t->taken.gradient + first, t->pass->gradient + first,
           (t->taken_first - first) * sizeof(float));
    t->taken_first = first;
}

static size_t rows_size(const struct op_transfer *t, size_t table)
{
    return t->pass->rows[table].count * t->trial->model.layout.tables[table].width * sizeof(float);
}

static void take_rows(void *context)
{
    struct op_transfer *t = context;
    t->rows_offer_count++;
    for (size_t i = 0; i < t->trial->model.layout.table_count; i++)
        memcpy(t->taken.rows[i].gradient, t->pass->rows[i].gradient, rows_size(t, i));
    assert_true(t->taken_first > 0 || t->trial->model.layout.count == 0);
}

void op_transfer_attach(struct op_transfer *t, struct op_trial *trial, struct ps_pass *pass)
{
    size_t count = trial->model.layout.count;
    *t = (struct op_transfer){{t, give_weights, take_gradient, take_rows},
                              trial,
                              pass,
                              op_trial_pass(trial),
                              pass->weights,
                              op_trial_allocate(trial, count, sizeof(float)),
                              .taken_first = count};
    pass->weights = memset(t->given, 0xFF, count * sizeof(float));
    pass->callbacks = &t->flow;
}

void op_transfer_check(const struct op_transfer *t)
{
    const struct ps_layout *layout = &t->trial->model.layout;
    if (memcmp(t->taken.gradient, t->pass->gradient, layout->count * sizeof(float)) != 0)
        fail_msg("%s", "the gradient is not what was offered");
    for (size_t i = 0; t->rows_offer_count > 0 && i < layout->table_count; i++)
        assert_memory_equal(t->taken.rows[i].gradient, t->pass->rows[i].gradient, rows_size(t, i));
}
