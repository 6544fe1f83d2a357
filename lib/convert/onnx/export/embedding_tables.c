/* Exports embedding tables. ONNX has no hash like ours, so the graph takes hashed keys as inputs.
 *
 * A LabelEncoder maps a key to the index of its row, or of a row of zeros, and a Gather follows.
 * The encoder holds all of the table's keys as an attribute, so all of a table's inputs share
 * one. */
#include "convert/onnx/export/exporter.h"

#include "schema/time_feature.h"

static const struct ps_field *field_of(const struct ps_onnx_exporter *e,
                                       const struct ps_key_source *source)
{
    return &e->model.schema.fields[source->field];
}

static struct ps_shape flat_shape(const struct ps_onnx_exporter *e, const struct ps_onnx_keys *keys)
{
    return (struct ps_shape){1, {ps_shape_count(&field_of(e, keys->sources)->shape)}};
}

/* Such as "city" or "city:age". */
static const char *name_keys(struct ps_onnx_exporter *e, const struct ps_onnx_keys *keys)
{
    enum { NAMED_MAX = 8 };
    struct ps_onnx_builder *b = &e->builder;
    const char *name = ps_key_source_label(keys->sources, &e->model.schema);
    for (size_t i = 1; name && i < PS_MIN(keys->source_count, NAMED_MAX); i++)
        name = ps_arena_print(&b->arena, b->err, "%s:%s", name,
                              ps_key_source_label(&keys->sources[i], &e->model.schema));
    b->failed |= !name;
    return name ? name : "";
}

static void declare_inputs(struct ps_onnx_exporter *e, struct ps_onnx_keys *keys)
{
    struct ps_onnx_builder *b = &e->builder;
    const struct ps_key_source *first = keys->sources;
    const struct ps_field *field = field_of(e, first);
    const char *stem = name_keys(e, keys);
    bool is_bucket = keys->source_count == 1 && (first->digit_count || first->edge_count);
    keys->is_list = field->form == PS_FORM_LIST || field->form == PS_FORM_TEXTS;
    keys->name = ps_onnx_new_name(b, stem, is_bucket ? ".buckets" : ".keys");
    if (keys->is_list || first->weight_field != PS_NO_FIELD)
        keys->weights = ps_onnx_new_name(b, stem, ".weights");

    struct ps_onnx_io io = {keys->name, PS_ONNX_INT64, field->shape};
    if (keys->is_list)
        io.length = ps_onnx_name_text(b, ps_onnx_new_name(b, stem, ".items"));
    ps_onnx_add_io(b, GRAPH_INPUT, io);
    io.name = keys->weights;
    io.type = PS_ONNX_FLOAT;
    if (keys->weights)
        ps_onnx_add_io(b, GRAPH_INPUT, io);
    keys->flat = keys->is_list || field->shape.rank == 1
                     ? keys->name
                     : ps_onnx_reshape(b, keys->name, flat_shape(e, keys));
}

/* Sources that give the same keys and weights share inputs. Returns the index of those, or -1. */
static int64_t find_keys(struct ps_onnx_exporter *e, struct ps_dictionary *known,
                         const struct ps_key_source *sources, size_t count)
{
    struct ps_onnx_builder *b = &e->builder;
    struct ps_buffer signature = {0};
    for (const struct ps_key_source *s = sources; s < sources + count; s++) {
        ps_put_u64(&signature, s->field);
        ps_put_u64(&signature, s->weight_field);
        ps_put_text(&signature, s->name);
        ps_put_u64(&signature, s->digit_count);
        ps_put_u64(&signature, s->time ? (uint64_t)s->time->offset_us : 0);
        ps_put_span(&signature,
                    (struct ps_span){(const void *)s->edges, s->edge_count * sizeof(double)});
    }
    int64_t position = ps_buffer_check(&signature, b->err) < 0
                           ? -1
                           : ps_dictionary_add(known, ps_buffer_span(&signature), b->err);
    ps_buffer_free(&signature);
    if (position != (int64_t)e->keys_count)
        return position;
    struct ps_onnx_keys keys = {sources, count};
    declare_inputs(e, &keys);
    return PS_ARENA_APPEND(&b->arena, e->keys, e->keys_count, keys, b->err) < 0 ? -1 : position;
}

/* Returns the index in e->keys for each source of the lookup. */
static size_t *number_keys(struct ps_onnx_exporter *e, struct ps_dictionary *known,
                           const struct ps_lookup *lookup)
{
    size_t *numbers = ps_onnx_allocate(e, lookup->source_count, sizeof *numbers);
    for (size_t first = 0, end = 1; first < lookup->source_count && !e->builder.failed;
         first = end++) {
        while (end < lookup->source_count && lookup->sources[end].is_crossed)
            end++;
        int64_t number = find_keys(e, known, &lookup->sources[first], end - first);
        e->builder.failed |= number < 0;
        numbers[first] = (size_t)number;
    }
    return numbers;
}

void ps_onnx_add_keys(struct ps_onnx_exporter *e)
{
    const struct ps_feature_spec *features = &e->model.features;
    struct ps_dictionary known = {0};
    e->key_numbers = ps_onnx_allocate(e, features->lookup_count, sizeof *e->key_numbers);
    for (size_t l = 0; l < features->lookup_count && !e->builder.failed; l++)
        e->key_numbers[l] = number_keys(e, &known, &features->lookups[l]);
    ps_dictionary_free(&known);
}

/* Sets the row indices of the key inputs at those positions: Concat, one LabelEncoder, and
 * Split. */
static void encode_together(struct ps_onnx_exporter *e, size_t table, const size_t *positions,
                            size_t count)
{
    struct ps_onnx_builder *b = &e->builder;
    ps_onnx_name *parts = ps_onnx_allocate(e, 2 * count, sizeof *parts);
    if (!parts)
        return;
    for (size_t i = 0; i < count; i++)
        parts[i] = e->keys[positions[i]].flat;
    const struct ps_onnx_table_index *index = &e->writer.tables[table];
    ps_onnx_name all = ps_onnx_concat(b, parts, count, 1);
    /* An encoder cannot be empty. */
    parts[0] = index->row_count > 0 ? ps_onnx_add_encoder(b, all, index->keys, index->indices)
                                    : PS_ONNX_APPLY(b, "Sub", all, all);
    if (count > 1) {
        struct ps_onnx_node split = {"Split", {parts[0]}, {{"axis", PS_ATTR_INT, {1}}}};
        split.outputs = parts;
        split.output_count = count;
        ps_onnx_name *widths = parts + count;
        for (size_t i = 0; i < count; i++) {
            const struct ps_onnx_keys *keys = &e->keys[positions[i]];
            widths[i] = keys->is_list ? ps_onnx_apply_with(b, "Shape", keys->flat, "start", 1)
                                      : PS_ONNX_LIST(b, (int64_t)flat_shape(e, keys).sizes[0]);
            parts[i] = ps_onnx_numbered_name(b, "Split");
        }
        split.inputs[1] = ps_onnx_concat(b, widths, count, 0);
        ps_onnx_add_node(b, split);
    }
    for (size_t i = 0; i < count; i++)
        e->keys[positions[i]].row_indices[table] = parts[i];
}

/* Adds table t's encoder. Returns whether any output depends on the table. `positions` is scratch
 * space for all key inputs. */
static bool add_row_indices(struct ps_onnx_exporter *e, size_t t, size_t *positions)
{
    const struct ps_feature_spec *features = &e->model.features;
    size_t count = 0;
    for (size_t l = 0; l < features->lookup_count; l++) {
        const struct ps_lookup *lookup = &features->lookups[l];
        for (size_t i = 0; lookup->table == t && i < lookup->source_count; i++) {
            size_t position = e->key_numbers[l][i];
            if (lookup->sources[i].is_crossed || e->keys[position].row_indices[t])
                continue;
            positions[count++] = position;
            e->keys[position].row_indices[t] = e->keys[position].flat; /* until it is encoded */
        }
    }
    if (count > 0)
        encode_together(e, t, positions, count);
    return count > 0;
}

/* The rows come in the order of the tables, so that one pass over the checkpoint writes them all.
 */
void ps_onnx_add_tables(struct ps_onnx_exporter *e)
{
    const struct ps_layout *layout = &e->model.layout;
    size_t *positions = ps_onnx_allocate(e, e->keys_count, sizeof *positions);
    bool is_read[PS_TABLES_MAX] = {0};
    for (size_t t = 0; positions && t < layout->table_count; t++)
        is_read[t] = add_row_indices(e, t, positions);
    for (size_t t = 0; t < layout->table_count; t++) {
        struct ps_shape shape = {2, {1 + e->writer.tables[t].row_count, layout->tables[t].width}};
        if (is_read[t])
            e->tables[t] = ps_onnx_add_weight(&e->builder, layout->tables[t].name, shape,
                                              (struct ps_onnx_blob){PS_BLOB_ROWS, t});
    }
}

/* The per-key weights, as [batch, slots or items, 1]. */
static ps_onnx_name key_weights(struct ps_onnx_exporter *e, const struct ps_onnx_keys *keys,
                                bool takes_mean)
{
    struct ps_onnx_builder *b = &e->builder;
    ps_onnx_name w =
        keys->is_list ? keys->weights : ps_onnx_reshape(b, keys->weights, flat_shape(e, keys));
    ps_onnx_name is_missing = PS_ONNX_APPLY(b, "IsNaN", w);
    w = PS_ONNX_APPLY(b, "Where", is_missing, ps_onnx_add_scalar(b, PS_ONNX_FLOAT, 1), w);
    if (keys->is_list && takes_mean) {
        ps_onnx_name total = ps_onnx_sum(b, w, 1, true);
        ps_onnx_name zero = ps_onnx_add_scalar(b, PS_ONNX_FLOAT, 0);
        ps_onnx_name is_empty = PS_ONNX_APPLY(b, "Equal", total, zero);
        w = PS_ONNX_APPLY(b, "Where", is_empty, zero, PS_ONNX_APPLY(b, "Div", w, total));
    }
    return PS_ONNX_APPLY(b, "Unsqueeze", w, PS_ONNX_LIST(b, 2));
}

ps_onnx_name ps_onnx_embed(struct ps_onnx_exporter *e, size_t lookup, bool squares)
{
    struct ps_onnx_builder *b = &e->builder;
    const struct ps_lookup *spec = &e->model.features.lookups[lookup];
    ps_onnx_name *parts = ps_onnx_allocate(e, spec->source_count, sizeof *parts);
    size_t count = 0;
    for (size_t i = 0; parts && i < spec->source_count; i++) {
        if (spec->sources[i].is_crossed)
            continue;
        const struct ps_onnx_keys *keys = &e->keys[e->key_numbers[lookup][i]];
        ps_onnx_name x =
            PS_ONNX_APPLY(b, "Gather", e->tables[spec->table], keys->row_indices[spec->table]);
        if (keys->weights)
            x = PS_ONNX_APPLY(b, "Mul", x, key_weights(e, keys, spec->sources[i].takes_mean));
        if (squares)
            x = PS_ONNX_APPLY(b, "Mul", x, x);
        parts[count++] = keys->is_list ? ps_onnx_sum(b, x, 1, true) : x;
    }
    return ps_onnx_concat(b, parts, count, 1);
}
