/* ps_checkpoint_verify and ps_checkpoint_hash, which read a whole checkpoint and keep none of it.
 */
#include "checkpoint/checkpoint.h"

#include <sodium.h>

enum { DIGEST_SIZE = 32, RUN_SIZE = 16 << 10 /* of entries that are hashed at once */ };

int ps_checkpoint_verify(struct ps_checkpoint *c, struct ps_table_counts *counts,
                         struct ps_error *err)
{
    struct ps_entry_stream rows;
    if (ps_checkpoint_read_weights(c, NULL, err) < 0 || ps_checkpoint_rows(c, &rows, err) < 0)
        return -1;
    for (size_t t = 0; t < ps_checkpoint_manifest(c)->layout.table_count; t++) {
        struct ps_table_state state;
        struct ps_table_counts counted = {0};
        struct ps_table_entry entry;
        int got = rows.begin(rows.context, t, &state, err) < 0 ? -1 : 1;
        while (got > 0) {
            got = rows.next(rows.context, &entry, err);
            if (got > 0 && entry.frequency > 0)
                counted.candidate_count++;
            else if (got > 0)
                counted.row_count++;
        }
        if (got < 0)
            return -1;
        if (counts)
            counts[t] = counted;
    }
    return 0;
}

static void put_digest(struct ps_buffer *summary, crypto_generichash_state *state)
{
    uint8_t digest[DIGEST_SIZE];
    crypto_generichash_final(state, digest, sizeof digest);
    ps_put_bytes(summary, digest, sizeof digest);
}

static int digest_tensors(struct ps_buffer *summary, struct ps_checkpoint *c, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(c);
    crypto_generichash_state vectors[PS_VECTORS_MAX];
    for (size_t i = 0; i < m->vector_count; i++)
        crypto_generichash_init(&vectors[i], NULL, 0, DIGEST_SIZE);
    for (struct ps_dense_chunk chunk = {0}; ps_manifest_next_chunk(m, &chunk);) {
        const float *values = ps_checkpoint_read(c, &chunk, err);
        if (!values)
            return -1;
        crypto_generichash_update(&vectors[chunk.vector], (const uint8_t *)values,
                                  (chunk.slice.end - chunk.slice.first) * sizeof(float));
    }
    for (size_t i = 0; i < m->layout.tensor_count; i++) {
        ps_put_text(summary, m->layout.tensors[i].name);
        ps_shape_put(summary, &m->layout.tensors[i].shape);
    }
    for (size_t i = 0; i < m->vector_count; i++)
        put_digest(summary, &vectors[i]);
    return 0;
}

/* The eviction watermarks are left out: they tell of entries that are gone, and restart at a
 * resume. */
static int digest_table(struct ps_buffer *summary, struct ps_entry_stream rows, size_t table,
                        size_t row_size, struct ps_error *err)
{
    struct ps_table_state state;
    if (rows.begin(rows.context, table, &state, err) < 0)
        return -1;
    ps_put_f64(summary, state.decay.fraction);
    ps_put_u32(summary, state.decay.halvings);
    crypto_generichash_state entries;
    crypto_generichash_init(&entries, NULL, 0, DIGEST_SIZE);
    struct ps_buffer run = {0};
    int got = 1;
    while (got > 0) {
        struct ps_table_entry entry;
        got = rows.next(rows.context, &entry, err);
        if (got > 0)
            ps_table_entry_put(&run, &entry, row_size);
        if (got == 0 || run.size >= RUN_SIZE) {
            crypto_generichash_update(&entries, run.data, run.size);
            run.size = 0;
        }
    }
    summary->failed |= run.failed;
    ps_buffer_free(&run);
    put_digest(summary, &entries);
    return got;
}

int ps_checkpoint_hash(struct ps_checkpoint *c, struct ps_state_hash *hash, struct ps_error *err)
{
    if (sodium_init() < 0)
        return ps_fail(err, "cannot start libsodium");
    const struct ps_manifest *m = ps_checkpoint_manifest(c);
    struct ps_buffer summary = {0};
    struct ps_entry_stream rows;
    int result = digest_tensors(&summary, c, err);
    if (result == 0)
        result = ps_checkpoint_rows(c, &rows, err);
    for (size_t t = 0; result == 0 && t < m->layout.table_count; t++) {
        ps_put_text(&summary, m->layout.tables[t].name);
        result = digest_table(&summary, rows, t, ps_row_size(m->tables[t].form), err);
    }
    if (result == 0)
        result = ps_buffer_check(&summary, err);
    if (result == 0) {
        uint8_t digest[DIGEST_SIZE];
        crypto_generichash(digest, sizeof digest, summary.data, summary.size, NULL, 0);
        sodium_bin2hex(hash->text, sizeof hash->text, digest, sizeof digest);
    }
    ps_buffer_free(&summary);
    return result;
}
