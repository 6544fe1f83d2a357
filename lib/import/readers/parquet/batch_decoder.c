#include "import/readers/parquet/batch_decoder.h"

#include "import/encode/batch.h"
#include "import/readers/parquet/assembly.h"
#include "import/schema/batch_stats.h"

#include <stdatomic.h>

enum {
    BATCH_SIZE_WANTED = 4 << 20,
    SIZE_PER_LEAF = 4 << 10, /* each has a fixed cost, so a very wide table gets larger batches */
    BATCH_SIZE_MAX = 16 << 20,
    FIRST_ROWS = 512, /* which the sink takes one by one, and learns most from */
    SIZE_PER_THREAD = 64 << 10,
    ENTRY_SIZE = 8,
};

struct thread_state {
    struct ps_task task;
    struct ps_parquet_batch_decoder *decoder;
    struct ps_parquet_codecs codecs;
    size_t failed_leaf; /* or SIZE_MAX */
    struct ps_error err;
};

/* Once a column is known to be text, most of its chunks can teach the first pass nothing. */
enum chunk_plan { CHUNK_DECODED, CHUNK_TO_SURVEY, CHUNK_SURVEYED, CHUNK_SKIPPED };

struct leaf_state {
    struct ps_parquet_column_reader reader;
    enum chunk_plan plan;
};

struct slot {
    struct ps_parquet_cells *cells; /* [leaf_count] */
    struct ps_cell_vector *vectors; /* [the sink's column_count] */
};

struct ps_parquet_batch_decoder {
    struct ps_sink *sink;
    const struct ps_file *file;
    struct ps_parquet_footer *footer;
    struct ps_parquet_table *table;
    struct ps_arena arena;
    size_t leaf_count;
    struct leaf_state *leaves;    /* [leaf_count] */
    struct thread_state *threads; /* [the sink's thread_count] */
    struct slot slots[PS_BATCH_SLOTS_MAX];
    uint64_t left_count; /* of the row group's rows */
    bool is_first;       /* the sink has had no record of this pass */

    /* The current batch. */
    struct slot *slot;
    size_t row_count;
    atomic_size_t next_leaf;
};

static bool is_needed(const struct ps_parquet_table *table, size_t leaf)
{
    for (size_t i = 0; i < table->leaves[leaf].count; i++)
        if (table->is_needed[table->leaves[leaf].columns[i]->index])
            return true;
    return false;
}

static void plan_chunks(struct ps_parquet_batch_decoder *decoder)
{
    ps_parquet_table_update_needs(decoder->table, decoder->sink);
    for (size_t i = 0; i < decoder->leaf_count; i++) {
        const struct ps_parquet_leaf *leaf = &decoder->footer->schema.leaves[i];
        enum chunk_plan *plan = &decoder->leaves[i].plan;
        if (!is_needed(decoder->table, i))
            *plan = CHUNK_SKIPPED;
        struct ps_column *column = decoder->table->leaves[i].columns[0];
        if (*plan == CHUNK_DECODED && decoder->sink->is_inferring &&
            ps_parquet_has_flat_strings(leaf) && ps_column_stats_ignore_plain_strings(column))
            *plan = ps_column_stats_assume_plain(decoder->sink, column) ? CHUNK_SKIPPED
                                                                        : CHUNK_TO_SURVEY;
    }
}

static int decode_leaf(struct thread_state *state, size_t i)
{
    const struct ps_parquet_batch_decoder *decoder = state->decoder;
    const struct ps_parquet_leaf *leaf = &decoder->footer->schema.leaves[i];
    struct ps_parquet_cells *cells = &decoder->slot->cells[i];
    enum chunk_plan *plan = &decoder->leaves[i].plan;
    if (*plan == CHUNK_TO_SURVEY)
        *plan = ps_parquet_chunk_is_plain(decoder->file, leaf, decoder->footer->chunks[i],
                                          &state->codecs)
                    ? CHUNK_SKIPPED
                    : CHUNK_SURVEYED;
    if (*plan == CHUNK_SKIPPED)
        return ps_parquet_column_skip(&decoder->leaves[i].reader, &cells->rows, &state->err);
    if (ps_parquet_column_read(&decoder->leaves[i].reader, &state->codecs, decoder->row_count,
                               &cells->rows, &state->err) < 0)
        return -1;
    return ps_parquet_assemble(cells, leaf, decoder->row_count, &state->err);
}

/* Leaves are claimed in order, so the first damaged one is always found. */
static void decode_leaves(struct ps_task *task, size_t thread)
{
    struct thread_state *state = (struct thread_state *)task;
    struct ps_parquet_batch_decoder *decoder = state->decoder;
    while (state->failed_leaf == SIZE_MAX) {
        size_t i = decoder->next_leaf++;
        if (i >= decoder->leaf_count)
            return;
        if (decode_leaf(state, i) < 0)
            state->failed_leaf = i;
    }
}

static int decode_on_threads(struct ps_parquet_batch_decoder *decoder, size_t thread_count,
                             struct ps_error *err)
{
    struct thread_state *threads = decoder->threads, *failed = &threads[0];
    decoder->next_leaf = 0;
    for (size_t i = 1; i < thread_count; i++)
        ps_task_queue_submit(decoder->sink->tasks, &threads[i].task);
    decode_leaves(&threads[0].task, 0);
    for (size_t i = 1; i < thread_count; i++) {
        ps_task_queue_withdraw(decoder->sink->tasks, &threads[i].task);
        failed = threads[i].failed_leaf < failed->failed_leaf ? &threads[i] : failed;
    }
    if (failed->failed_leaf == SIZE_MAX)
        return 0;
    *err = failed->err;
    return ps_fail_prefix(err, "%s: `%s`", decoder->file->name,
                          decoder->footer->schema.leaves[failed->failed_leaf].name);
}

static bool start_row_group(struct ps_parquet_batch_decoder *decoder)
{
    struct ps_parquet_footer *footer = decoder->footer;
    if (!ps_parquet_footer_next_group(footer))
        return false;
    for (size_t i = 0; i < decoder->leaf_count; i++) {
        struct leaf_state *leaf = &decoder->leaves[i];
        leaf->plan = CHUNK_DECODED;
        ps_parquet_column_start(&leaf->reader, decoder->file, &footer->schema.leaves[i],
                                footer->chunks[i], footer->row_count);
        leaf->reader.decoder.checks_strings =
            !ps_encode_trusts_strings(decoder->sink, decoder->table->leaves[i].columns[0]);
    }
    decoder->left_count = footer->row_count;
    return true;
}

/* The memory that a decoded row of this row group takes, on average. */
static size_t estimate_row_size(const struct ps_parquet_batch_decoder *decoder)
{
    const struct ps_parquet_footer *footer = decoder->footer;
    uint64_t size = 0;
    for (size_t i = 0; i < decoder->leaf_count; i++)
        if (is_needed(decoder->table, i))
            size += footer->chunks[i].raw_size + footer->chunks[i].value_count * ENTRY_SIZE;
    return size / footer->row_count + 1;
}

static size_t choose_row_count(const struct ps_parquet_batch_decoder *decoder, size_t row_size)
{
    size_t size =
        PS_MAX(BATCH_SIZE_WANTED, PS_MIN(decoder->leaf_count * SIZE_PER_LEAF, BATCH_SIZE_MAX));
    size_t count = size / row_size;
    if (decoder->is_first)
        count = PS_MIN(count, FIRST_ROWS);
    if (decoder->sink->import->block_size)
        count = decoder->sink->import->block_size / row_size;
    count = PS_MIN(count, PS_BATCH_ROWS_MAX);
    return PS_MIN(PS_MAX(count, 1), decoder->left_count);
}

static int open_slot(struct ps_parquet_batch_decoder *decoder, struct slot *slot,
                     struct ps_error *err)
{
    if (!slot->cells)
        slot->cells =
            ps_arena_allocate(&decoder->arena, decoder->leaf_count, sizeof *slot->cells, err);
    if (!slot->vectors)
        slot->vectors = ps_arena_allocate(&decoder->arena, decoder->sink->column_count,
                                          sizeof *slot->vectors, err);
    decoder->slot = slot;
    return slot->cells && slot->vectors ? 0 : -1;
}

static void gather_vectors(const struct ps_parquet_batch_decoder *decoder)
{
    const struct ps_parquet_table *table = decoder->table;
    struct ps_cell_vector *vectors = decoder->slot->vectors;
    memcpy(vectors, table->partitions, decoder->sink->column_count * sizeof *vectors);
    for (size_t i = 0; i < decoder->leaf_count; i++) {
        const struct ps_parquet_cells *cells = &decoder->slot->cells[i];
        for (size_t k = 0; k < table->leaves[i].count; k++) {
            struct ps_column *column = table->leaves[i].columns[k];
            if (decoder->leaves[i].plan == CHUNK_SKIPPED || !table->is_needed[column->index])
                continue;
            vectors[column->index] = cells->vectors[k];
            if (cells->is_flattened)
                column->is_optional = false;
        }
    }
}

static int check_assumptions(const struct ps_parquet_batch_decoder *decoder, struct ps_error *err)
{
    for (size_t i = 0; !decoder->sink->is_inferring && i < decoder->leaf_count; i++) {
        const struct ps_column *column = decoder->table->leaves[i].columns[0];
        if (column->is_assumed_plain && decoder->leaves[i].plan != CHUNK_SKIPPED &&
            ps_parquet_has_flat_strings(&decoder->footer->schema.leaves[i]) &&
            !decoder->slot->cells[i].rows.values.are_plain) {
            decoder->sink->has_assumed_wrongly = true;
            return ps_fail(err, "`%s` has a string that the first pass did not expect",
                           column->source);
        }
    }
    return 0;
}

int ps_parquet_decode_batch(void *context, size_t slot, struct ps_cell_batch *batch,
                            struct ps_error *err)
{
    struct ps_parquet_batch_decoder *decoder = context;
    if (decoder->left_count == 0 && !start_row_group(decoder))
        return 0;
    plan_chunks(decoder);
    size_t row_size = estimate_row_size(decoder);
    decoder->row_count = choose_row_count(decoder, row_size);
    decoder->left_count -= decoder->row_count;
    decoder->is_first = false;
    size_t thread_count = PS_MIN(decoder->sink->thread_count, decoder->leaf_count);
    thread_count = PS_MIN(thread_count, 1 + decoder->row_count * row_size / SIZE_PER_THREAD);
    if (open_slot(decoder, &decoder->slots[slot], err) < 0 ||
        decode_on_threads(decoder, thread_count, err) < 0 || check_assumptions(decoder, err) < 0)
        return -1;
    gather_vectors(decoder);
    *batch = (struct ps_cell_batch){.row_count = decoder->row_count,
                                    .vector_count = decoder->sink->column_count,
                                    .vectors = decoder->slot->vectors};
    return 1;
}

struct ps_parquet_batch_decoder *ps_parquet_batch_decoder_new(struct ps_sink *sink,
                                                              const struct ps_file *file,
                                                              struct ps_parquet_footer *footer,
                                                              struct ps_parquet_table *table)
{
    struct ps_arena arena = {0};
    size_t leaf_count = footer->schema.leaf_count;
    struct ps_parquet_batch_decoder *decoder =
        ps_arena_allocate(&arena, 1, sizeof *decoder, sink->err);
    struct leaf_state *leaves = ps_arena_allocate(&arena, leaf_count, sizeof *leaves, sink->err);
    struct thread_state *threads =
        ps_arena_allocate(&arena, sink->thread_count, sizeof *threads, sink->err);
    if (!decoder || !leaves || !threads) {
        ps_arena_free(&arena);
        return NULL;
    }
    *decoder = (struct ps_parquet_batch_decoder){.sink = sink,
                                                 .file = file,
                                                 .footer = footer,
                                                 .table = table,
                                                 .arena = arena,
                                                 .leaf_count = leaf_count,
                                                 .leaves = leaves,
                                                 .threads = threads,
                                                 .is_first = sink->record_count == 0};
    for (size_t i = 0; i < sink->thread_count; i++)
        threads[i] = (struct thread_state){
            .task.run = decode_leaves, .decoder = decoder, .failed_leaf = SIZE_MAX};
    return decoder;
}

void ps_parquet_batch_decoder_free(struct ps_parquet_batch_decoder *decoder)
{
    if (!decoder)
        return;
    for (size_t i = 0; i < decoder->leaf_count; i++) {
        ps_parquet_column_free(&decoder->leaves[i].reader);
        for (size_t s = 0; s < PS_BATCH_SLOTS_MAX; s++)
            if (decoder->slots[s].cells)
                ps_parquet_cells_free(&decoder->slots[s].cells[i]);
    }
    for (size_t i = 0; i < decoder->sink->thread_count; i++)
        ps_parquet_codecs_free(&decoder->threads[i].codecs);
    struct ps_arena arena = decoder->arena;
    ps_arena_free(&arena);
}
