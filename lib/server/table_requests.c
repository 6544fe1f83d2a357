/* The requests that concern a server's embedding tables. */
#include "server/state.h"

#include "embedding/table_group.h"

/* Of one table, in one gradient to one server. */
enum { PUSHED_KEYS_MAX = 1 << 28 };

static uint64_t table_of(const struct ps_message *m)
{
    if (m->type == PS_MSG_LOOKUP)
        return m->lookup.table;
    return m->type == PS_MSG_DUMP_ROWS ? m->dump_rows.table : m->table_state.table;
}

bool ps_server_can_read_rows(const struct ps_server *s, const struct ps_message *m)
{
    if (table_of(m) >= s->table_count)
        return false;
    if (m->type == PS_MSG_TABLE_STATE)
        return true;
    if (m->type == PS_MSG_DUMP_ROWS)
        return ps_server_of(m->dump_rows.first_hash, s->server_count) == s->number;
    const struct ps_msg_lookup *lookup = &m->lookup;
    struct ps_table_list list = ps_table_list_of(&s->job.layout, lookup->table, lookup->followers);
    size_t count = m->body.size / sizeof *s->keys;
    size_t reply_size = count * (list.width * sizeof(float) + list.count);
    if (lookup->is_patch && (!lookup->is_training || lookup->read.mode != PS_READ_VERSION))
        return false;
    return list.count > 0 && count > 0 && m->body.size % sizeof *s->keys == 0 &&
           reply_size <= PS_MESSAGE_FLOATS_MAX * sizeof(float);
}

/* Reads the rows of s->keys into the float buffer, table after table. */
static void read_rows(struct ps_server *s, const struct ps_table_list *list, uint64_t version,
                      bool is_training, size_t count)
{
    struct ps_embedding_table *tables[PS_COUNT_OF(list->tables)];
    float *rows[PS_COUNT_OF(list->tables)], *out = s->float_buffer;
    uint8_t *has_row[PS_COUNT_OF(list->tables)];
    for (size_t m = 0; m < list->count; m++) {
        tables[m] = s->tables[list->tables[m]].rows;
        rows[m] = out;
        has_row[m] = (uint8_t *)(s->float_buffer + count * list->width) + m * count;
        out += count * s->job.layout.tables[list->tables[m]].width;
    }
    struct ps_table_group group = {.tables = tables, .count = list->count, .threads = s->threads};
    ps_table_group_read(group, version, is_training, s->keys, count, rows,
                        is_training ? NULL : has_row);
}

/* Updates those of s->keys that the last step has a gradient for, and marks them as changed. If
 * that step's keys are not known, it finishes the whole update. */
static int update_keys(struct ps_server *s, const struct ps_table_list *list, size_t count,
                       struct ps_error *err)
{
    memset(s->is_changed, 0, ps_divide_up(count, 8));
    if (s->patch_version == 0)
        return ps_server_finish_table_update(s, err);
    for (size_t m = 0; m < list->count; m++) {
        size_t leader = s->tables[list->tables[m]].leader;
        if (m > 0 && leader == s->tables[list->tables[m - 1]].leader)
            continue;
        if (ps_server_update_changed_rows(s, leader, s->keys, count, s->is_changed, err) < 0)
            return -1;
    }
    return 0;
}

/* Only the last step's keys are known, so an older copy is replaced whole. */
static size_t keep_changed_keys(struct ps_server *s, uint64_t held_version, size_t count)
{
    if (s->patch_version == 0 || held_version != s->patch_version - 1)
        memset(s->is_changed, held_version == s->version ? 0 : UINT8_MAX, ps_divide_up(count, 8));
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        s->keys[kept_count] = s->keys[i];
        kept_count += s->is_changed[i / 8] >> i % 8 & 1;
    }
    return kept_count;
}

static int look_up(struct ps_server *s, const struct ps_message *m, uint64_t version,
                   struct ps_span *body, struct ps_error *err)
{
    const struct ps_msg_lookup *lookup = &m->lookup;
    struct ps_table_list list = ps_table_list_of(&s->job.layout, lookup->table, lookup->followers);
    size_t count = m->body.size / sizeof *s->keys, row_count = count;
    memcpy(s->keys, m->body.data, m->body.size);
    if ((lookup->is_patch || s->updating_count > 0) && update_keys(s, &list, count, err) < 0)
        return -1;
    if (lookup->is_patch)
        row_count = keep_changed_keys(s, lookup->held_version, count);
    read_rows(s, &list, version, lookup->is_training, row_count);
    enum ps_precision precision = lookup->is_training ? lookup->precision : PS_FP32;
    *body = ps_floats_pack(s->float_buffer, row_count * list.width, precision, s->bf16_buffer);
    if (lookup->is_patch) {
        memcpy((uint8_t *)body->data + body->size, s->is_changed, ps_divide_up(count, 8));
        body->size += ps_divide_up(count, 8);
    } else if (!lookup->is_training) {
        body->size += count * list.count;
    }
    return 0;
}

static struct ps_message read_snapshot(struct ps_server *s, const struct ps_message *m,
                                       uint64_t version)
{
    const struct ps_embedding_table *rows = s->tables[table_of(m)].rows;
    struct ps_message reply = {PS_MSG_DATA};
    s->page.size = 0;
    if (m->type == PS_MSG_TABLE_STATE) {
        ps_table_state_put(&s->page, ps_embedding_table_state(rows, version));
    } else {
        uint32_t last_used_min = (uint32_t)PS_MIN(m->dump_rows.last_used_min, UINT32_MAX);
        reply.type = PS_MSG_ROW_PAGE;
        reply.row_page.last_hash =
            ps_embedding_table_dump(rows, version, last_used_min, m->dump_rows.first_hash,
                                    PS_PIECE_FLOATS * sizeof(float), &s->page);
    }
    reply.body = ps_buffer_span(&s->page);
    if (!s->page.failed)
        return reply;
    ps_buffer_free(&s->page);
    return ps_refusal("out of memory");
}

int ps_server_read_rows(struct ps_server *s, const struct ps_message *m, uint64_t version,
                        struct ps_message *reply, struct ps_error *err)
{
    bool is_current_lookup = m->type == PS_MSG_LOOKUP && version == PS_CURRENT_VERSION;
    if (!is_current_lookup && ps_server_finish_table_update(s, err) < 0)
        return -1;
    if (!ps_embedding_table_state(s->tables[table_of(m)].rows, version)) {
        *reply = ps_refusal("that step is gone");
        return 0;
    }
    if (m->type != PS_MSG_LOOKUP) {
        *reply = read_snapshot(s, m, version);
        return 0;
    }
    *reply = (struct ps_message){PS_MSG_VALUES};
    return look_up(s, m, version, &reply->body, err);
}

/* Within one gradient, a table always comes with the same others. */
static bool join_tables(struct ps_staged_gradient *staged, const struct ps_table_list *list,
                        uint64_t followers)
{
    struct ps_staged_rows *leader = &staged->rows[list->tables[0]];
    if (leader->sparse.keys.size > 0)
        return leader->followers == followers;
    for (size_t m = 0; m < list->count; m++) {
        struct ps_staged_rows *rows = &staged->rows[list->tables[m]];
        if (rows->sparse.gradient.size > 0)
            return false;
        rows->leader = list->tables[0];
    }
    leader->followers = followers;
    return true;
}

enum ps_request_status ps_server_take_rows(struct ps_server *s, struct ps_staged_gradient *staged,
                                           const struct ps_message *m, struct ps_error *err)
{
    const struct ps_msg_push_rows *push = &m->push_rows;
    /* A refused gradient is computed again under the same attempt. */
    if (push->sequence == 0)
        ps_gradient_staging_clear_rows(&s->staging, staged);
    struct ps_table_list list = ps_table_list_of(&s->job.layout, push->table, push->followers);
    if (list.count == 0 || push->sequence != staged->push_rows_count++ ||
        !join_tables(staged, &list, push->followers))
        return PS_REQUEST_MALFORMED;
    size_t float_size = ps_precision_size(push->precision);
    size_t key_size = sizeof(uint64_t) + sizeof(uint32_t) + list.width * float_size;
    size_t count = m->body.size / key_size;
    struct ps_sparse_gradient *leader = &staged->rows[push->table].sparse;
    size_t old_count = ps_sparse_gradient_set(leader).count;
    if (count == 0 || m->body.size % key_size || old_count + count > PUSHED_KEYS_MAX)
        return PS_REQUEST_MALFORMED;
    struct ps_cursor body = {.rest = m->body};
    struct ps_span keys = ps_get_bytes(&body, count * sizeof(uint64_t));
    struct ps_span frequencies = ps_get_bytes(&body, count * sizeof(uint32_t));
    ps_put_bytes(&leader->keys, keys.data, keys.size);
    ps_put_bytes(&leader->frequencies, frequencies.data, frequencies.size);
    for (size_t i = 0; i < list.count; i++) {
        size_t float_count = count * s->job.layout.tables[list.tables[i]].width;
        void *gradient = ps_buffer_extend(&staged->rows[list.tables[i]].sparse.gradient,
                                          float_count * sizeof(float));
        if (!gradient || leader->keys.failed || leader->frequencies.failed)
            return ps_fail(err, "out of memory");
        ps_floats_unpack(gradient, ps_get_bytes(&body, float_count * float_size), push->precision);
    }
    const uint64_t *new_keys = ps_sparse_gradient_set(leader).keys + old_count;
    bool are_ours = ps_embedding_table_owns(s->tables[push->table].rows, new_keys, count);
    return are_ours ? PS_REQUEST_OK : PS_REQUEST_MALFORMED;
}

enum ps_request_status ps_server_load_rows(struct ps_server *s, const struct ps_message *m,
                                           struct ps_error *err)
{
    if (m->load_rows.table >= s->table_count ||
        !(m->load_rows.decay_fraction >= 1 && m->load_rows.decay_fraction < 2))
        return PS_REQUEST_MALFORMED;
    struct ps_embedding_table *rows = s->tables[m->load_rows.table].rows;
    size_t row_size = ps_row_size(ps_job_row_form(&s->job, m->load_rows.table));
    ps_embedding_table_load_decay(rows, (struct ps_decay){m->load_rows.decay_fraction,
                                                          (uint32_t)m->load_rows.decay_halvings});
    for (struct ps_cursor page = {.rest = m->body}; page.rest.size > 0;) {
        struct ps_table_entry entry;
        ps_table_entry_get(&page, &entry, row_size);
        if (page.failed)
            return PS_REQUEST_MALFORMED;
        if (ps_embedding_table_load(rows, &entry, err) < 0)
            return PS_REQUEST_FAILED;
    }
    return PS_REQUEST_OK;
}
