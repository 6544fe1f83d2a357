#include "import/parallel/sink_fork.h"

#include "data/record_columns.h"
#include "import/schema/labels.h"
#include "import/schema/stats_merge.h"

#include <stdlib.h>

enum { COLUMNS_MAX = 1 << 14, RECORD_SIZE_MAX = 64 << 10 };

struct ps_sink_fork {
    struct ps_sink *parent, sink;
    struct ps_error err;
    struct ps_sink_block block;

    /* The parent's, when the block began. */
    uint64_t record_count, skipped_count;
    struct ps_column_counts *counts; /* [column_count] */

    size_t *joined_label_counts; /* [column_count]: how many of the fork's labels the parent has */
};

bool ps_sink_may_fork(const struct ps_sink *sink)
{
    if (sink->record_count == 0 || sink->column_count > COLUMNS_MAX)
        return false;
    if (sink->is_inferring)
        return true;
    bool is_mapped = !sink->import->like || sink->mapped_column_count == sink->column_count;
    return is_mapped && ps_schema_record_size(&sink->schema) <= RECORD_SIZE_MAX;
}

static void *allocate(struct ps_sink_fork *fork, size_t count, size_t size)
{
    void *memory = ps_arena_allocate(&fork->sink.arena, count, size, &fork->err);
    fork->sink.is_out_of_memory |= !memory;
    return memory;
}

static void copy_columns(struct ps_sink_fork *fork)
{
    struct ps_sink *sink = &fork->sink;
    size_t count = fork->parent->column_count;
    struct ps_column *copies = allocate(fork, count, sizeof *copies);
    sink->columns = allocate(fork, count, sizeof(struct ps_column *));
    sink->filled = allocate(fork, count, sizeof(struct ps_column *));
    fork->counts = allocate(fork, count, sizeof *fork->counts);
    fork->joined_label_counts = allocate(fork, count, sizeof *fork->joined_label_counts);
    for (size_t i = 0; i < count && !sink->is_out_of_memory; i++) {
        memcpy(&copies[i], fork->parent->columns[i], sizeof copies[i]);
        copies[i].stats.labels = copies[i].stats.label_tokens = (struct ps_dictionary){0};
        sink->columns[sink->column_count++] = &copies[i];
    }
}

static void copy_mappings(struct ps_sink_fork *fork)
{
    struct ps_sink *sink = &fork->sink;
    size_t count = sink->schema.field_count, column_count = 0;
    for (size_t f = 0; f < count; f++)
        column_count += fork->parent->mappings[f].column_count;
    struct ps_column **columns = allocate(fork, column_count, sizeof(struct ps_column *));
    sink->values = allocate(fork, count, sizeof *sink->values);
    sink->mappings = allocate(fork, count, sizeof *sink->mappings);
    if (!columns || sink->is_out_of_memory)
        return;
    for (size_t f = 0; f < count; f++) {
        const struct ps_field_mapping *original = &fork->parent->mappings[f];
        struct ps_field_mapping *copy = &sink->mappings[f];
        *copy = *original;
        copy->scratch = (struct ps_field_scratch){0};
        copy->missing_count = 0;
        copy->columns = columns;
        for (size_t i = 0; i < original->column_count; i++)
            *columns++ = ps_sink_column(sink, original->columns[i]);
    }
    fork->block.records.schema = &sink->schema;
    sink->is_out_of_memory |= ps_chunk_builder_open(&fork->block.records, &fork->err) < 0;
}

struct ps_sink_fork *ps_sink_fork_new(struct ps_sink *parent)
{
    struct ps_error ignored;
    struct ps_sink_fork *fork = ps_allocate(1, sizeof *fork, &ignored);
    if (!fork)
        return NULL;
    struct ps_sink *sink = &fork->sink;
    fork->parent = parent;
    *sink = *parent;
    sink->err = &fork->err;
    sink->block = &fork->block;
    sink->arena = sink->record_arena = (struct ps_arena){0};
    sink->image = (struct ps_image){0};
    sink->list = (struct ps_list_literal){0};
    sink->name = sink->folded = (struct ps_buffer){0};
    sink->column_count = 0;
    sink->mappings = NULL;
    copy_columns(fork);
    if (!sink->is_inferring)
        copy_mappings(fork);
    if (!sink->is_out_of_memory)
        return fork;
    ps_sink_fork_free(fork);
    return NULL;
}

void ps_sink_fork_free(struct ps_sink_fork *fork)
{
    if (!fork)
        return;
    ps_chunk_builder_free(&fork->block.records);
    ps_arena_free(&fork->block.rows.copies);
    ps_sink_free_private(&fork->sink);
    free(fork);
}

struct ps_sink *ps_sink_fork_begin(struct ps_sink_fork *fork)
{
    struct ps_sink *sink = &fork->sink;
    sink->record_count = fork->record_count = fork->parent->record_count;
    sink->skipped_count = fork->skipped_count = fork->parent->skipped_count;
    for (size_t i = 0; i < sink->column_count; i++)
        sink->columns[i]->stats.counts = fork->counts[i] = fork->parent->columns[i]->stats.counts;
    return sink;
}

bool ps_sink_fork_end(struct ps_sink_fork *fork)
{
    return ps_sink_flush_rows(&fork->sink) == 0;
}

bool ps_sink_fork_may_join(const struct ps_sink_fork *fork)
{
    const struct ps_sink *sink = &fork->sink, *parent = fork->parent;
    uint64_t skipped_count = sink->skipped_count - fork->skipped_count;
    if (skipped_count > parent->import->skip_bad - parent->skipped_count ||
        sink->proven_marks != parent->proven_marks)
        return false;
    for (size_t i = 0; i < sink->column_count; i++) {
        const struct ps_column *copy = sink->columns[i], *column = parent->columns[i];
        if (copy->mark != column->mark || copy->holds_row_numbers != column->holds_row_numbers ||
            !ps_column_stats_may_merge(&column->stats, &copy->stats, &fork->counts[i]) ||
            !ps_labels_may_merge(&column->stats.labels, &copy->stats.labels))
            return false;
    }
    return true;
}

static int join_stats(struct ps_sink_fork *fork, size_t i)
{
    struct ps_column_stats *stats = &fork->parent->columns[i]->stats;
    const struct ps_column_stats *copy = &fork->sink.columns[i]->stats;
    ps_column_stats_merge_counts(stats, copy, &fork->counts[i]);
    for (size_t *k = &fork->joined_label_counts[i]; *k < copy->labels.count; ++*k)
        if (ps_dictionary_add(&stats->labels, ps_dictionary_key(&copy->labels, *k),
                              fork->parent->err) < 0)
            return -1;
    return 0;
}

int ps_sink_fork_join(struct ps_sink_fork *fork)
{
    struct ps_sink *sink = &fork->sink, *parent = fork->parent;
    parent->record_count += sink->record_count - fork->record_count;
    parent->skipped_count += sink->skipped_count - fork->skipped_count;
    for (size_t i = 0; i < sink->column_count; i++)
        if (join_stats(fork, i) < 0)
            return -1;
    if (sink->is_inferring)
        return 0;
    for (size_t f = 0; f < sink->schema.field_count; f++) {
        parent->mappings[f].missing_count += sink->mappings[f].missing_count;
        sink->mappings[f].missing_count = 0;
    }
    if (ps_chunk_queue_add_all(parent->chunks, &fork->block.records, parent->err) < 0)
        return -1;
    return ps_record_columns_set_count(&fork->block.records, 0, parent->err);
}
