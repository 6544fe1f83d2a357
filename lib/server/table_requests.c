/* The requests that concern a server's embedding tables. */
#include "server/state.h"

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
    size_t count = m->body.size / sizeof *s->keys;
    size_t has_row_floats = m->lookup.is_training ? 0 : 1;
    size_t key_floats = s->job.layout.tables[m->lookup.table].width + has_row_floats;
    return count > 0 && m->body.size % sizeof *s->keys == 0 &&
           count <= PS_MESSAGE_FLOATS_MAX / key_floats;
}

/* A lookup for evaluation gets fp32, and then a byte for each key: whether it has a row. */
static struct ps_span look_up(struct ps_server *s, const struct ps_message *m, uint64_t version)
{
    const struct ps_embedding_table *rows = s->tables[m->lookup.table].rows;
    size_t count = m->body.size / sizeof *s->keys;
    size_t float_count = count * s->job.layout.tables[m->lookup.table].width;
    memcpy(s->keys, m->body.data, m->body.size);
    if (m->lookup.is_training) {
        ps_embedding_table_read(rows, version, true, s->keys, count, s->float_buffer);
        return ps_floats_pack(s->float_buffer, float_count, m->lookup.precision, s->bf16_buffer);
    }
    ps_embedding_table_look_up(rows, version, s->keys, count, s->float_buffer,
                               (uint8_t *)(s->float_buffer + float_count));
    return (struct ps_span){(const uint8_t *)s->float_buffer, float_count * sizeof(float) + count};
}

struct ps_message ps_server_read_rows(struct ps_server *s, const struct ps_message *m,
                                      uint64_t version)
{
    const struct ps_embedding_table *rows = s->tables[table_of(m)].rows;
    const struct ps_table_state *state = ps_embedding_table_state(rows, version);
    if (!state)
        return ps_refusal("that step is gone");
    if (m->type == PS_MSG_LOOKUP)
        return (struct ps_message){PS_MSG_VALUES, .body = look_up(s, m, version)};
    struct ps_message reply = {PS_MSG_DATA};
    s->page.size = 0;
    if (m->type == PS_MSG_TABLE_STATE) {
        ps_table_state_put(&s->page, state);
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

enum ps_request_status ps_server_take_rows(struct ps_server *s, struct ps_staged_gradient *staged,
                                           const struct ps_message *m, struct ps_error *err)
{
    const struct ps_msg_push_rows *push = &m->push_rows;
    /* A refused gradient is computed again under the same attempt. */
    if (push->sequence == 0)
        ps_gradient_staging_clear_rows(&s->staging, staged);
    if (push->table >= s->table_count || push->sequence != staged->push_rows_count)
        return PS_REQUEST_MALFORMED;
    staged->push_rows_count++;
    size_t width = s->job.layout.tables[push->table].width;
    size_t row_size =
        sizeof(uint64_t) + sizeof(uint32_t) + width * ps_precision_size(push->precision);
    size_t count = m->body.size / row_size;
    struct ps_sparse_gradient *sparse = &staged->rows[push->table];
    size_t old_count = ps_sparse_gradient_set(sparse).count;
    if (count == 0 || m->body.size % row_size || old_count + count > PS_HASH_MAP_COUNT_MAX)
        return PS_REQUEST_MALFORMED;
    struct ps_cursor body = {.rest = m->body};
    struct ps_span keys = ps_get_bytes(&body, count * sizeof(uint64_t));
    struct ps_span frequencies = ps_get_bytes(&body, count * sizeof(uint32_t));
    ps_put_bytes(&sparse->keys, keys.data, keys.size);
    ps_put_bytes(&sparse->frequencies, frequencies.data, frequencies.size);
    uint8_t *gradient = ps_buffer_extend(&sparse->gradient, count * width * sizeof(float));
    if (!gradient || sparse->keys.failed || sparse->frequencies.failed)
        return ps_fail(err, "out of memory");
    ps_floats_unpack((void *)gradient, body.rest, push->precision);
    const uint64_t *new_keys = ps_sparse_gradient_set(sparse).keys + old_count;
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
