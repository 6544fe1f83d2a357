/* The requests that concern a server's tables. */
#include "server/state.h"

bool ps_server_can_read_rows(const struct ps_server *s, const struct ps_message *m)
{
    if (m->plane >= s->table_count)
        return false;
    if (m->type != PS_LOOKUP)
        return m->code >= PS_READ_PINNED &&
               (m->type == PS_TABLE || ps_server_of(m->offset, s->server_count) == s->number);
    size_t count = m->body.size / sizeof *s->keys;
    size_t key_floats = s->job.layout.tables[m->plane].width + (m->count == 0); /* for has_row */
    return count > 0 && m->body.size % sizeof *s->keys == 0 &&
           count <= PS_MESSAGE_FLOATS_MAX / key_floats;
}

/* A lookup for evaluation gets fp32, and then a byte for each key: whether it has a row. */
static struct ps_span look_up(struct ps_server *s, const struct ps_message *m, uint64_t version)
{
    const struct ps_rows *rows = s->tables[m->plane].rows;
    size_t count = m->body.size / sizeof *s->keys;
    size_t float_count = count * s->job.layout.tables[m->plane].width;
    memcpy(s->keys, m->body.data, m->body.size);
    if (m->count > 0) {
        ps_rows_read(rows, version, true, s->keys, count, s->foreseen);
        return ps_floats_pack(s->foreseen, float_count, m->precision, s->narrowed);
    }
    ps_rows_look_up(rows, version, s->keys, count, s->foreseen,
                    (uint8_t *)(s->foreseen + float_count));
    return (struct ps_span){(const uint8_t *)s->foreseen, float_count * sizeof(float) + count};
}

struct ps_message ps_server_read_rows(struct ps_server *s, const struct ps_message *m)
{
    const struct ps_rows *rows = s->tables[m->plane].rows;
    bool is_pinned = m->code >= PS_READ_PINNED;
    const struct ps_table_state *state = ps_rows_state(rows, is_pinned ? m->version : PS_PRESENT);
    if (!state || (m->code == PS_READ_VERSION && m->version != s->version))
        return (struct ps_message){PS_REFUSE, .text = ps_text_span("that version is gone")};
    struct ps_message reply = {PS_VALUES, .version = is_pinned ? m->version : s->version};
    if (m->type == PS_LOOKUP) {
        reply.body = look_up(s, m, is_pinned ? m->version : PS_PRESENT);
        return reply;
    }
    s->page.size = 0;
    if (m->type == PS_TABLE)
        ps_table_state_put(&s->page, state);
    else
        reply.version = ps_rows_dump(rows, m->version, (uint32_t)PS_MIN(m->count, UINT32_MAX),
                                     m->offset, PS_PIECE_FLOATS * sizeof(float), &s->page);
    reply.body = ps_buffer_span(&s->page);
    if (!s->page.failed)
        return reply;
    ps_buffer_free(&s->page);
    return (struct ps_message){PS_REFUSE, .text = ps_text_span("out of memory")};
}

enum ps_answer ps_server_take_rows(struct ps_server *s, struct ps_draft *draft,
                                   const struct ps_message *m, struct ps_error *err)
{
    /* A refused gradient is done again under the same attempt. */
    if (m->offset == 0)
        ps_staging_clear_piles(s->staging, draft);
    if (m->plane >= s->table_count || m->offset != draft->parcel_count++)
        return PS_NONSENSE;
    size_t width = s->job.layout.tables[m->plane].width;
    size_t row_size = sizeof(uint64_t) + sizeof(uint32_t) + width * ps_precision_size(m->precision);
    size_t count = m->body.size / row_size;
    struct ps_sparse_gradient *pile = &draft->piles[m->plane];
    struct ps_row_set set = ps_sparse_gradient_set(pile);
    if (count == 0 || m->body.size % row_size || set.count + count > PS_HASH_PARTITION_COUNT_MAX)
        return PS_NONSENSE;
    struct ps_cursor body = {.rest = m->body};
    ps_put_bytes(&pile->keys, ps_get_bytes(&body, count * sizeof *set.keys).data,
                 count * sizeof *set.keys);
    ps_put_bytes(&pile->frequencies, ps_get_bytes(&body, count * sizeof *set.frequencies).data,
                 count * sizeof *set.frequencies);
    uint8_t *gradient = ps_buffer_extend(&pile->gradient, count * width * sizeof(float));
    if (!gradient || pile->keys.failed || pile->frequencies.failed)
        return ps_fail(err, "out of memory");
    ps_floats_unpack((void *)gradient, body.rest, m->precision);
    return ps_rows_hold(s->tables[m->plane].rows, ps_sparse_gradient_set(pile).keys + set.count,
                        count)
               ? PS_ANSWERED
               : PS_NONSENSE;
}

enum ps_answer ps_server_load_rows(struct ps_server *s, const struct ps_message *m,
                                   struct ps_error *err)
{
    if (s->has_started || m->plane >= s->table_count || !(m->scale >= 1 && m->scale < 2))
        return PS_NONSENSE;
    struct ps_rows *rows = s->tables[m->plane].rows;
    size_t row_size = ps_row_size(ps_job_row_form(&s->job, m->plane));
    ps_rows_load_decay(rows, (struct ps_decay){m->scale, (uint32_t)m->count});
    for (struct ps_cursor page = {.rest = m->body}; page.rest.size > 0;) {
        struct ps_entry entry;
        ps_entry_get(&page, &entry, row_size);
        if (page.failed)
            return PS_NONSENSE;
        if (ps_rows_load(rows, &entry, err) < 0)
            return PS_SERVER_FAILED;
    }
    return PS_ANSWERED;
}
