/* The export of weights. A header needs every table's row count, so the checkpoint is first copied
 * to scratch files, and each array is then transposed and converted on its way out. */
#include "convert/weights.h"

#include "checkpoint/weights_reader.h"
#include "convert/column_order_check.h"
#include "convert/npz.h"
#include "convert/safetensors.h"
#include "convert/torch_layout.h"
#include "convert/usage_metadata.h"
#include "os/install_paths.h"

enum { BLOCK_SIZE = 1 << 18 };

struct exporter {
    const struct ps_weights_export_config *config;
    struct ps_arena arena;
    struct ps_weights_reader scan;
    struct ps_file floats, keys, transposed;
    struct ps_buffer float_page, key_page;
    float *block;            /* of BLOCK_SIZE bytes */
    struct ps_arrays arrays; /* their files hold F32 or I64, whatever type is exported */
};

static int spool_table(struct exporter *e, size_t table, size_t width, size_t *row_count,
                       struct ps_error *err)
{
    if (ps_weights_reader_seek_table(&e->scan, table, err) < 0)
        return -1;
    for (*row_count = 0; e->scan.row; ++*row_count) {
        ps_put_u64(&e->key_page, e->scan.key);
        ps_put_bytes(&e->float_page, e->scan.row, width * sizeof(float));
        if (ps_file_flush_buffer(&e->keys, &e->key_page, BLOCK_SIZE, err) < 0 ||
            ps_file_flush_buffer(&e->floats, &e->float_page, BLOCK_SIZE, err) < 0 ||
            ps_weights_reader_next_row(&e->scan, err) < 0)
            return -1;
    }
    if (ps_file_flush_buffer(&e->keys, &e->key_page, 0, err) < 0)
        return -1;
    return ps_file_flush_buffer(&e->floats, &e->float_page, 0, err);
}

static const struct ps_torch_shape *find_torch_shapes(struct exporter *e, struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(e->scan.checkpoint);
    struct ps_model_source source = {m->model_name, m->model_text, m->model_parameters};
    struct ps_model model;
    if (!*m->model_text)
        return ps_torch_shapes(&e->arena, &m->layout, NULL, err);
    e->arrays.usages = ps_usage_metadata_encode(&m->schema, &e->arena, err);
    if (e->arrays.usages &&
        ps_model_build(&model, &e->arena, &source, &m->schema, PS_MODEL_EVAL, err) == 0 &&
        ps_layout_check_same(&m->layout, &model.layout, err) == 0 &&
        ps_column_order_list(&e->arrays.inputs, &e->arena, &model, err) == 0)
        return ps_torch_shapes(&e->arena, &m->layout, &model, err);
    ps_error_prefix(err, "%s", ps_checkpoint_path(e->scan.checkpoint));
    return NULL;
}

/* Adds the floating-point arrays that are exported with that element type. */
static int add_floats(struct exporter *e, const struct ps_torch_shape *shapes,
                      const size_t *row_counts, enum ps_element element, struct ps_error *err)
{
    const struct ps_layout *layout = &ps_checkpoint_manifest(e->scan.checkpoint)->layout;
    for (size_t i = 0; i < layout->tensor_count; i++) {
        const struct ps_tensor *tensor = &layout->tensors[i];
        struct ps_array array = {tensor->name, element, shapes[i].shape, .file = &e->floats,
                                 .offset = tensor->offset * sizeof(float)};
        if (shapes[i].sizes[0] * shapes[i].sizes[1] > 1)
            array.stored_sizes = shapes[i].sizes;
        unsigned type = tensor->kind == PS_TENSOR_DENSE ? e->config->type : PS_ELEMENT_F32;
        if (element == type && ps_arrays_add(&e->arrays, &e->arena, array, err) < 0)
            return -1;
    }
    uint64_t offset = layout->count * sizeof(float);
    for (size_t t = 0; element == e->config->type && t < layout->table_count; t++) {
        const struct ps_table_spec *table = &layout->tables[t];
        struct ps_array rows = {.name = ps_torch_table_name(&e->arena, table, PS_TORCH_ROWS, err),
                                .element = element,
                                .shape = {2, {row_counts[t], table->width}},
                                .file = &e->floats,
                                .offset = offset};
        if (ps_arrays_add(&e->arrays, &e->arena, rows, err) < 0)
            return -1;
        offset += ps_shape_count(&rows.shape) * sizeof(float);
    }
    return 0;
}

/* The widest elements come first, so that each array is aligned for a reader that maps the file. */
static int stage_arrays(struct exporter *e, struct ps_error *err)
{
    const struct ps_layout *layout = &ps_checkpoint_manifest(e->scan.checkpoint)->layout;
    const struct ps_torch_shape *shapes = find_torch_shapes(e, err);
    e->block = ps_arena_allocate(&e->arena, BLOCK_SIZE, 1, err);
    if (!shapes || !e->block || ps_file_open_temporary(&e->floats, err) < 0 ||
        ps_file_open_temporary(&e->keys, err) < 0 ||
        ps_file_open_temporary(&e->transposed, err) < 0 ||
        ps_weights_reader_copy(&e->scan, &e->floats, err) < 0)
        return -1;
    size_t row_counts[PS_TABLES_MAX] = {0};
    for (size_t t = 0; t < layout->table_count; t++) {
        const struct ps_table_spec *table = &layout->tables[t];
        struct ps_array keys = {.name = ps_torch_table_name(&e->arena, table, PS_TORCH_KEYS, err),
                                .element = PS_ELEMENT_I64,
                                .file = &e->keys,
                                .offset = (uint64_t)ps_file_size(&e->keys)};
        if (spool_table(e, t, table->width, &row_counts[t], err) < 0)
            return -1;
        keys.shape = (struct ps_shape){1, {row_counts[t]}};
        if (ps_arrays_add(&e->arrays, &e->arena, keys, err) < 0)
            return -1;
    }
    for (enum ps_element element = PS_ELEMENT_F32; element <= PS_ELEMENT_BF16; element++)
        if (add_floats(e, shapes, row_counts, element, err) < 0)
            return -1;
    return ps_arrays_rename(&e->arrays, &e->arena, &e->config->renames, err);
}

static int write_array(void *context, size_t number, struct ps_byte_sink sink, struct ps_error *err)
{
    struct exporter *e = context;
    struct ps_array from = e->arrays.items[number];
    enum ps_element element = from.element;
    if (element != PS_ELEMENT_I64)
        from.element = PS_ELEMENT_F32;
    if (from.stored_sizes) {
        if (ps_array_transpose(&from, from.stored_sizes, &e->transposed, 0, err) < 0)
            return -1;
        from.file = &e->transposed;
        from.offset = 0;
    }

    for (uint64_t done = 0; done < ps_array_size(&from); done += BLOCK_SIZE) {
        size_t size = PS_MIN(ps_array_size(&from) - done, BLOCK_SIZE);
        if (ps_file_read_at(from.file, e->block, size, from.offset + done, err) < 0)
            return -1;
        if (element != from.element) {
            if (ps_floats_to_16_bits((uint8_t *)e->block, element, e->block, size / sizeof(float),
                                     err) < 0)
                return ps_fail_prefix(err, "%s", from.name);
            size /= 2;
        }
        if (sink.write(sink.context, e->block, size, err) < 0)
            return -1;
    }
    return 0;
}

static ps_array_writer *find_writer(const struct ps_weights_export_config *config,
                                    struct ps_error *err)
{
    if (config->format == PS_WEIGHTS_SAFETENSORS)
        return ps_safetensors_write;
    if (config->type == PS_ELEMENT_BF16) {
        ps_error_set(err, PS_ERROR_USAGE, "NumPy has no bf16; choose fp16, or safetensors");
        return NULL;
    }
    const struct ps_npz *npz = ps_install_load_module("import", "ps_npz", err);
    return npz ? npz->write : NULL;
}

int ps_weights_export(const struct ps_file *out, struct ps_checkpoint *checkpoint,
                      const struct ps_weights_export_config *config, struct ps_error *err)
{
    struct exporter e = {.config = config, .scan = {checkpoint}};
    e.floats = e.keys = e.transposed = (struct ps_file)PS_FILE_CLOSED;
    ps_array_writer *writer = find_writer(config, err);
    int result = writer ? stage_arrays(&e, err) : -1;
    if (result == 0)
        result = writer(out, &e.arrays, (struct ps_array_source){&e, write_array}, err);
    ps_dictionary_free(&e.arrays.names);
    ps_file_close(&e.floats);
    ps_file_close(&e.keys);
    ps_file_close(&e.transposed);
    ps_buffer_free(&e.float_page);
    ps_buffer_free(&e.key_page);
    ps_weights_reader_free(&e.scan);
    ps_arena_free(&e.arena);
    return result;
}
