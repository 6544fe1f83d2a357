/* Applies a step's sparse gradient to a server's embedding tables.
 *
 * The update is lazy, because workers wait for only a part of it. A lookup needs just
 * those of its own keys that this step changes, so they are updated first. The other rows, which
 * are the rare and the new ones and so the slow ones, are updated while the workers compute. */
#include "server/state.h"

#include "embedding/table_group.h"

/* The keys that each thread updates before the server looks at its connections again. */
enum { SLICE_KEYS = PS_PIECE_FLOATS / 64 + 1 };

#define NO_TABLE SIZE_MAX

static size_t leader_in(const struct ps_staged_gradient *staged, size_t table)
{
    return staged->rows[table].sparse.gradient.size > 0 ? staged->rows[table].leader : NO_TABLE;
}

static bool share_keys(const struct ps_server *s, size_t table, size_t other)
{
    for (size_t i = 0; i < s->addend_count; i++)
        if (leader_in(s->addends[i].staged, table) != leader_in(s->addends[i].staged, other))
            return false;
    return true;
}

/* Tables stay together through the step if every addend came with the same keys for them. */
static void group_tables(struct ps_server *s)
{
    for (size_t t = 0; t < s->table_count; t++)
        s->tables[t].leader = t;
    for (size_t t = 0; t < s->table_count; t++) {
        uint64_t followers = 0;
        for (size_t i = 0; s->tables[t].leader == t && !followers && i < s->addend_count; i++)
            followers = s->addends[i].staged->rows[t].followers;
        struct ps_table_list list = ps_table_list_of(&s->job.layout, t, followers);
        for (size_t m = 1; m < list.count; m++) {
            if (share_keys(s, t, list.tables[m]))
                s->tables[list.tables[m]].leader = t;
            else
                followers &= ~ps_follower_bit(t, list.tables[m]);
        }
        s->tables[t].followers = followers;
    }
}

/* A leader is summed just before its followers are, one addend at a time. */
static int add_rows(struct ps_server *s, size_t addend, struct ps_error *err)
{
    for (size_t t = 0; t < s->table_count; t++) {
        struct ps_server_table *table = &s->tables[t];
        struct ps_batch_rows set = ps_staged_gradient_rows(s->addends[addend].staged, t);
        size_t width = s->job.layout.tables[t].width;
        float share = s->addends[addend].share;
        int result = table->leader == t
                         ? ps_sparse_gradient_sum_add(&table->sum, set, width, share, err)
                         : ps_sparse_gradient_sum_follow(&table->sum, &s->tables[table->leader].sum,
                                                         set, width, share, err);
        if (result < 0)
            return -1;
    }
    return 0;
}

int ps_server_sum_rows(struct ps_server *s, struct ps_error *err)
{
    s->patch_version = 0;
    group_tables(s);
    for (size_t t = 0; t < s->table_count; t++)
        ps_sparse_gradient_sum_clear(&s->tables[t].sum);
    for (size_t i = 0; s->addend_count > 1 && i < s->addend_count; i++)
        if (add_rows(s, i, err) < 0)
            return -1;
    for (size_t t = 0; t < s->table_count; t++) {
        struct ps_server_table *table = &s->tables[t];
        if (s->addend_count == 1) { /* a single batch's gradient is used where it lies */
            table->step = ps_staged_gradient_rows(s->addends[0].staged, t);
        } else {
            table->step = ps_sparse_gradient_set(&s->tables[table->leader].sum.total);
            table->step.gradient = ps_sparse_gradient_set(&table->sum.total).gradient;
        }
    }
    return 0;
}

static int begin_table(struct ps_server *s, size_t t, bool allows_patches, struct ps_error *err)
{
    const struct ps_step_plan *plan = &s->job.step_plan;
    struct ps_server_table *table = &s->tables[t];
    /* A step's batches are all of one epoch. */
    uint64_t epoch = s->addend_count > 0 ? s->addends[0].staged->batch / plan->epoch_batches : 0;
    double rate = ps_job_scheduled_rate(&s->job, s->job.table_configs[t].lr, s->version - 1);
    ps_row_set_scale(table->step, s->job.layout.tables[t].width, s->clip_scale);
    ps_embedding_table_set_epoch(table->rows, epoch, plan->epoch_versions);
    if (ps_embedding_table_begin_step(table->rows, rate, s->rate_factor, s->version, err) < 0)
        return -1;
    table->next = table->leader == t ? 0 : table->step.count;
    if (table->leader != t || table->step.count == 0)
        return 0;
    if (ps_grow(&table->is_updated, &table->is_updated_capacity, table->step.count, 1, err) < 0)
        return -1;
    memset(table->is_updated, 0, table->step.count);
    if (!allows_patches || s->addend_count != 1)
        return 0;
    /* Lookups search the sum's keys. Positions in it must be those of the gradient. */
    if (ps_sparse_gradient_sum_add(&table->sum, table->step, 0, 1, err) < 0)
        return -1;
    if (ps_sparse_gradient_set(&table->sum.total).count != table->step.count)
        return ps_fail_transient(err, "a worker pushed one key twice");
    return 0;
}

int ps_server_begin_table_update(struct ps_server *s, struct ps_error *err)
{
    bool allows_patches = s->job.pipeline.fetches_ahead;
    for (size_t t = 0; t < s->table_count; t++)
        allows_patches &= !ps_table_config_changes_unused_rows(&s->job.table_configs[t]);
    if (ps_server_sum_rows(s, err) < 0)
        return -1;
    for (size_t t = 0; t < s->table_count; t++)
        if (begin_table(s, t, allows_patches, err) < 0)
            return -1;
    s->patch_version = allows_patches ? s->version : 0;
    s->updating_count = s->table_count;
    return 0;
}

/* Updates the rows of a leader and its followers, at these positions of the step's gradient. */
static int update_rows(struct ps_server *s, size_t leader, const uint32_t *positions, size_t count,
                       struct ps_error *err)
{
    const struct ps_server_table *first = &s->tables[leader];
    struct ps_table_list list = ps_table_list_of(&s->job.layout, leader, first->followers);
    struct ps_embedding_table *tables[PS_COUNT_OF(list.tables)];
    const float *gradients[PS_COUNT_OF(list.tables)];
    for (size_t m = 0; m < list.count; m++) {
        tables[m] = s->tables[list.tables[m]].rows;
        gradients[m] = s->tables[list.tables[m]].step.gradient;
    }
    struct ps_table_group group = {.tables = tables, .count = list.count, .threads = s->threads};
    struct ps_group_gradient gradient = {.keys = first->step.keys,
                                         .frequencies = first->step.frequencies,
                                         .gradients = gradients,
                                         .positions = positions,
                                         .count = count};
    return count > 0 ? ps_table_group_update(group, gradient, err) : 0;
}

static void report_full(struct ps_server *s, size_t table)
{
    struct ps_error reason;
    ps_error_set(&reason, PS_ERROR_FAILED,
                 "embedding table %s has outgrown its %.4g MiB at step %ju; resume with more in "
                 "--table memory=SIZE, or with --table when-full=evict",
                 s->job.layout.tables[table].name,
                 (double)s->job.table_configs[table].memory_size / (1 << 20),
                 (uintmax_t)s->version);
    ps_coordinator_client_send(
        &s->coordinator,
        (struct ps_message){PS_MSG_TABLE_FULL, .table_full.reason = ps_text_span(reason.text)});
    s->has_reported_full = true;
}

/* Takes the first unfinished table on by up to key_count_max keys, or ends its step. A leader comes
 * before its followers, so theirs are done by then. */
static int continue_update(struct ps_server *s, size_t key_count_max, struct ps_error *err)
{
    size_t t = s->table_count - s->updating_count, count = 0;
    struct ps_server_table *table = &s->tables[t];
    for (; table->next < table->step.count && count < key_count_max; table->next++) {
        s->positions[count] = (uint32_t)table->next;
        count += !table->is_updated[table->next];
        table->is_updated[table->next] = true;
    }
    if (count > 0)
        return update_rows(s, t, s->positions, count, err);
    s->updating_count--;
    if (ps_embedding_table_end_step(table->rows, err) < 0)
        return -1;
    if (!s->has_reported_full && ps_embedding_table_is_full(table->rows))
        report_full(s, t);
    return 0;
}

int ps_server_continue_table_update(struct ps_server *s, struct ps_error *err)
{
    size_t key_count = SLICE_KEYS * PS_MAX(s->threads.thread_count, 1);
    return continue_update(s, PS_MIN(key_count, PS_PIECE_FLOATS), err);
}

int ps_server_finish_table_update(struct ps_server *s, struct ps_error *err)
{
    while (s->updating_count > 0)
        if (continue_update(s, PS_MESSAGE_FLOATS_MAX, err) < 0)
            return -1;
    return 0;
}

int ps_server_update_changed_rows(struct ps_server *s, size_t leader, const uint64_t *keys,
                                  size_t count, uint8_t *is_changed, struct ps_error *err)
{
    struct ps_server_table *table = &s->tables[leader];
    ps_sparse_gradient_sum_find(&table->sum, keys, count, s->positions);
    size_t due_count = 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t position = s->positions[i];
        if (position == PS_NO_POSITION)
            continue;
        is_changed[i / 8] |= (uint8_t)(1U << i % 8);
        s->positions[due_count] = position;
        due_count += !table->is_updated[position];
        table->is_updated[position] = true;
    }
    return update_rows(s, leader, s->positions, due_count, err);
}
