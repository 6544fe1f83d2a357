#include "checkpoint/weights_reader.h"

#include <assert.h>

/* Returns 1 with the next chunk of weights, 0 after the last chunk of any kind, or -1. */
static int next_weights(struct ps_weights_reader *s, struct ps_error *err)
{
    while (ps_manifest_next_chunk(ps_checkpoint_manifest(s->checkpoint), &s->chunk)) {
        s->values = ps_checkpoint_read(s->checkpoint, &s->chunk, err);
        if (!s->values)
            return -1;
        s->value_count = s->chunk.slice.end - s->chunk.slice.first;
        if (s->chunk.vector == 0)
            return 1;
    }
    s->value_count = 0;
    return 0;
}

int ps_weights_reader_read(struct ps_weights_reader *s, float *out, size_t count,
                           struct ps_error *err)
{
    for (size_t done = 0; done < count;) {
        if (s->value_count == 0 && next_weights(s, err) < 0)
            return -1;
        size_t taken = PS_MIN(count - done, s->value_count);
        assert(taken > 0);
        if (out)
            memcpy(out + done, s->values, taken * sizeof *out);
        s->values += taken;
        s->value_count -= taken;
        done += taken;
    }
    return 0;
}

int ps_weights_reader_copy(struct ps_weights_reader *s, const struct ps_file *file,
                           struct ps_error *err)
{
    int got = next_weights(s, err);
    for (; got > 0; got = next_weights(s, err))
        if (ps_file_write(file, s->values, s->value_count * sizeof *s->values, err) < 0)
            return -1;
    return got;
}

int ps_weights_reader_next_row(struct ps_weights_reader *s, struct ps_error *err)
{
    struct ps_table_entry entry;
    int got = ps_entry_converter_next(&s->converter, &entry, err);
    s->row = got > 0 ? s->converter.row : NULL;
    if (got <= 0)
        return got;
    s->key = entry.key;
    s->hash = ps_key_hash(entry.key);
    return 0;
}

static int begin_rows(struct ps_weights_reader *s, struct ps_error *err)
{
    int got = s->is_at_rows ? 0 : 1;
    while (got > 0)
        got = next_weights(s, err);
    if (got < 0 ||
        (!s->is_at_rows && s->may_go_back && ps_checkpoint_hold_rows(s->checkpoint, err) < 0))
        return -1;
    s->is_at_rows = true;
    s->next_table = 0;
    s->row = NULL;
    return ps_checkpoint_rows(s->checkpoint, &s->converter.source, err);
}

int ps_weights_reader_seek_table(struct ps_weights_reader *s, size_t table, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(s->checkpoint);
    assert(s->may_go_back || table >= s->next_table);
    if ((!s->is_at_rows || table < s->next_table) && begin_rows(s, err) < 0)
        return -1;
    for (; s->next_table <= table; s->next_table++) {
        while (s->row)
            if (ps_weights_reader_next_row(s, err) < 0)
                return -1;
        if (s->next_table == m->layout.table_count)
            break;
        ps_entry_converter_free(&s->converter);
        s->converter.from = m->tables[s->next_table].form;
        s->converter.to = (struct ps_row_layout){s->converter.from.width};
        if (ps_entry_converter_begin(&s->converter, s->next_table, err) < 0 ||
            ps_weights_reader_next_row(s, err) < 0)
            return -1;
    }
    return 0;
}

int ps_weights_reader_finish(struct ps_weights_reader *s, struct ps_error *err)
{
    return ps_weights_reader_seek_table(
        s, ps_checkpoint_manifest(s->checkpoint)->layout.table_count, err);
}

void ps_weights_reader_free(struct ps_weights_reader *s)
{
    ps_entry_converter_free(&s->converter);
}
