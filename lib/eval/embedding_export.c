#include "eval/embedding_export.h"

#include "checkpoint/weights_reader.h"
#include "data/key_hashing.h"
#include "eval/id_set.h"
#include "eval/model_runner.h"
#include "eval/row_writer.h"
#include "metrics/radix_sort.h"

#include <stdlib.h>

enum { FLUSH_SIZE = 1 << 20 };

/* As one little-endian integer, it sorts by the hash. */
struct wanted_row {
    uint64_t id, hash;
};

struct exporter {
    const struct ps_embedding_export_config *config;
    struct ps_arena *arena;
    struct ps_model model;
    const struct ps_key_source *source;
    size_t table, width;
    struct ps_id_set set;
    uint32_t *slots; /* by id: its row's number in `staged`, from 1; or 0 if it has none */
    struct ps_file staged;
    uint64_t row_count;
    struct ps_error *err;
};

/* A bucket, a cross or a part of a time stands for many values, and is no one value's embedding. */
static bool is_category(const struct ps_lookup *lookup, size_t position)
{
    const struct ps_key_source *s = &lookup->sources[position];
    bool starts_cross = position + 1 < lookup->source_count && s[1].is_crossed;
    return !s->is_crossed && !starts_cross && !s->digit_count && !s->edge_count && !s->time;
}

static void append_names(struct ps_error *err, const char *start, const struct ps_texts *names)
{
    for (size_t i = 0; i < names->count; i++)
        ps_error_append(err, "%s`%s`", i ? ", " : start, names->items[i]);
}

static int add_name(struct exporter *e, struct ps_texts *names, const char *name)
{
    return ps_texts_has(names, name) ? 0 : ps_texts_add(names, e->arena, name, e->err);
}

/* Lists the fields that have embeddings, and the tables of the one that is asked for. */
static int find_source(struct exporter *e, struct ps_texts *fields, struct ps_texts *tables)
{
    const struct ps_feature_spec *spec = &e->model.features;
    const struct ps_embedding_export_config *config = e->config;
    for (const struct ps_lookup *l = spec->lookups; l < spec->lookups + spec->lookup_count; l++) {
        const struct ps_table_spec *table = &e->model.layout.tables[l->table];
        for (size_t i = 0; i < l->source_count; i++) {
            const char *field = e->model.schema.fields[l->sources[i].field].name;
            if (!is_category(l, i))
                continue;
            bool is_asked = !config->field || strcmp(config->field, field) == 0;
            if (add_name(e, fields, field) < 0 ||
                (is_asked && add_name(e, tables, table->name) < 0))
                return -1;
            if (is_asked && table->width > e->width &&
                (!config->table || strcmp(config->table, table->name) == 0)) {
                e->source = &l->sources[i];
                e->table = l->table;
                e->width = table->width;
            }
        }
    }
    return 0;
}

static int choose_source(struct exporter *e)
{
    struct ps_texts fields = {0}, tables = {0};
    const char *field = e->config->field;
    if (find_source(e, &fields, &tables) < 0)
        return -1;
    if (fields.count == 0)
        return ps_fail(e->err, "the model has no embeddings of categories");
    if (field ? tables.count == 0 : fields.count > 1) {
        if (field)
            ps_error_set(e->err, PS_ERROR_USAGE, "--field: `%s` is not embedded as a category",
                         field);
        else
            ps_error_set(e->err, PS_ERROR_USAGE, "expected --field");
        append_names(e->err, "; the model embeds ", &fields);
        return -1;
    }
    if (e->source)
        return 0;
    ps_error_set(e->err, PS_ERROR_USAGE, "--table: `%s` is not in a table named `%s`",
                 field ? field : fields.items[0], e->config->table);
    append_names(e->err, "; it is in ", &tables);
    return -1;
}

/* In the order in which a checkpoint gives its rows. */
static struct wanted_row *list_wanted_rows(struct exporter *e)
{
    const struct ps_dictionary *ids = &e->set.ids;
    struct wanted_row *wanted = ps_allocate(ids->count, sizeof *wanted, e->err);
    struct ps_buffer scratch = {0};
    for (size_t i = 0; wanted && i < ids->count; i++) {
        struct ps_span id = ps_dictionary_key(ids, i);
        uint32_t end = (uint32_t)id.size;
        struct ps_item_column one = {.record_count = 1,
                                     .item_count = 1,
                                     .entry_count = 1,
                                     .entry_ends = &end,
                                     .entries = id.data};
        uint64_t key;
        if (ps_item_column_hash(&one, &e->set.field, e->source, &key, 1, &scratch, e->err) == 0) {
            wanted[i] = (struct wanted_row){i, ps_key_hash(key)};
        } else {
            free(wanted);
            wanted = NULL;
        }
    }
    ps_buffer_free(&scratch);
    if (wanted)
        ps_radix_sort((uint8_t *)wanted, ids->count, sizeof *wanted);
    return wanted;
}

/* A merge join. Two spellings of one id want the same row. */
static int join(struct exporter *e, struct ps_weights_reader *reader,
                const struct wanted_row *wanted, struct ps_buffer *rows)
{
    if (ps_weights_reader_seek_table(reader, e->table, e->err) < 0)
        return -1;
    for (size_t i = 0; i < e->set.ids.count; i++) {
        while (reader->row && reader->hash < wanted[i].hash)
            if (ps_weights_reader_next_row(reader, e->err) < 0)
                return -1;
        if (!reader->row || reader->hash != wanted[i].hash)
            continue;
        e->slots[wanted[i].id] = (uint32_t)++e->row_count;
        ps_put_bytes(rows, reader->row, e->width * sizeof *reader->row);
        if (ps_file_flush_buffer(&e->staged, rows, FLUSH_SIZE, e->err) < 0)
            return -1;
    }
    if (ps_file_flush_buffer(&e->staged, rows, 0, e->err) < 0)
        return -1;
    return ps_weights_reader_finish(reader, e->err);
}

static int stage_rows(struct exporter *e, struct ps_checkpoint *checkpoint)
{
    e->slots = ps_allocate(e->set.ids.count, sizeof *e->slots, e->err);
    if (!e->slots || ps_file_open_temporary(&e->staged, e->err) < 0)
        return -1;
    struct wanted_row *wanted = list_wanted_rows(e);
    struct ps_weights_reader reader = {checkpoint};
    struct ps_buffer rows = {0};
    int result = wanted ? join(e, &reader, wanted, &rows) : -1;
    ps_buffer_free(&rows);
    ps_weights_reader_free(&reader);
    free(wanted);
    return result;
}

static int list_columns(const struct exporter *e, struct ps_row_schema *schema)
{
    const struct ps_field *id = &e->set.field;
    const char *name = PS_STARTS_WITH(ps_text_span(id->name), "embedding") ? "id" : id->name;
    if (ps_row_schema_add(schema, e->arena, name, ps_row_item_type(id), e->err) < 0)
        return -1;
    if (schema->format != PS_ROWS_CSV)
        return ps_row_schema_add(schema, e->arena, "embedding", PS_PARQUET_FLOAT_LIST, e->err);
    for (size_t i = 0; i < e->width; i++) {
        name = ps_arena_print(e->arena, e->err, "embedding_%zu", i);
        if (!name || ps_row_schema_add(schema, e->arena, name, PS_PARQUET_FLOAT, e->err) < 0)
            return -1;
    }
    return 0;
}

static int flush(struct ps_row_writer *writer, struct ps_buffer *rows, struct ps_error *err)
{
    if (ps_buffer_check(rows, err) < 0 ||
        ps_row_writer_write(writer, ps_buffer_span(rows), err) < 0)
        return -1;
    rows->size = 0;
    return 0;
}

static int encode_rows(const struct exporter *e, struct ps_row_writer *writer,
                       struct ps_buffer *rows)
{
    struct ps_row_encoder encoder = {writer->schema, rows};
    bool is_list = writer->schema->format != PS_ROWS_CSV;
    size_t row_size = e->width * sizeof(float);
    float *row = ps_arena_allocate(e->arena, 1, row_size, e->err);
    if (!row)
        return -1;
    ps_row_put_header(&encoder);
    for (size_t i = 0; i < e->set.ids.count; i++) {
        if (e->slots[i] == 0)
            continue;
        if (ps_file_read_at(&e->staged, row, row_size, (e->slots[i] - 1) * row_size, e->err) < 0)
            return -1;
        ps_row_put_item(&encoder, &e->set.field, ps_dictionary_key(&e->set.ids, i));
        if (is_list)
            ps_row_begin_list(&encoder);
        for (size_t k = 0; k < e->width; k++)
            ps_row_put_number(&encoder, row[k]);
        if (is_list)
            ps_row_end_list(&encoder);
        if (rows->size >= FLUSH_SIZE && flush(writer, rows, e->err) < 0)
            return -1;
    }
    return flush(writer, rows, e->err);
}

static int write_rows(const struct exporter *e, const struct ps_file *out)
{
    struct ps_row_schema schema = {e->config->format};
    struct ps_row_writer writer;
    struct ps_buffer rows = {0};
    if (list_columns(e, &schema) < 0)
        return -1;
    int result = ps_row_writer_open(&writer, out, &schema, e->err);
    if (result == 0)
        result = encode_rows(e, &writer, &rows);
    ps_buffer_free(&rows);
    return ps_row_writer_close(&writer, result, e->err);
}

int ps_embedding_export(const struct ps_file *out, struct ps_checkpoint *checkpoint,
                        const struct ps_embedding_export_config *config, struct ps_arena *arena,
                        struct ps_embedding_export_summary *summary, struct ps_error *err)
{
    struct exporter e = {config, arena, .staged = PS_FILE_CLOSED, .err = err};
    struct ps_eval_member member = {checkpoint,
                                    ps_path_display_name(ps_checkpoint_path(checkpoint))};
    if (ps_eval_member_model(&e.model, arena, member, err) < 0)
        return -1;
    if (ps_layout_check_same(&ps_checkpoint_manifest(checkpoint)->layout, &e.model.layout, err) < 0)
        return ps_fail_prefix(err, "%s: the weights do not fit the model", member.name);
    if (choose_source(&e) < 0)
        return -1;
    ps_id_set_open(&e.set, &e.model.schema.fields[e.source->field]);
    bool is_done = (!config->values || ps_id_set_add_lines(&e.set, config->values, err) == 0) &&
                   (!config->data || ps_id_set_add_data(&e.set, config->data, err) == 0) &&
                   stage_rows(&e, checkpoint) == 0 && write_rows(&e, out) == 0;
    *summary =
        (struct ps_embedding_export_summary){.field = e.set.field.name,
                                             .table = e.model.layout.tables[e.table].name,
                                             .value_count = e.set.ids.count + e.set.misfits.count,
                                             .row_count = e.row_count};
    ps_file_close(&e.staged);
    free(e.slots);
    ps_id_set_close(&e.set);
    return is_done ? 0 : -1;
}
