#include "convert/onnx/export.h"

#include "convert/onnx/export/exporter.h"
#include "schema/time_feature.h"

#include <stdlib.h>

void *ps_onnx_allocate(struct ps_onnx_exporter *e, size_t count, size_t size)
{
    void *memory = ps_arena_allocate(&e->builder.arena, count, size, e->builder.err);
    e->builder.failed |= !memory;
    return memory;
}

static int check_size(const struct ps_onnx_exporter *e, uint64_t size, struct ps_error *err)
{
    if (size <= PS_ONNX_FILE_SIZE_MAX)
        return 0;
    ps_error_set(err, PS_ERROR_FAILED,
                 "the model needs at least %.2f GiB, and protobuf limits an ONNX file to 2 GiB",
                 (double)size / (1 << 30));
    for (size_t t = 0; t < e->model.layout.table_count; t++)
        if (e->tables[t])
            ps_error_append(
                err, "; the table %s has %ju rows of width %zu", e->model.layout.tables[t].name,
                (uintmax_t)e->writer.tables[t].row_count, e->model.layout.tables[t].width);
    return -1;
}

static int fail_with_age(const struct ps_model *model, size_t field, struct ps_error *err)
{
    return ps_fail(err, "the model takes the `age` of `%s`, which the ONNX export does not support",
                   model->schema.fields[field].name);
}

static int refuse_ages(const struct ps_model *model, struct ps_error *err)
{
    const struct ps_feature_spec *spec = &model->features;
    for (size_t n = 0; n < spec->numbers_count; n++)
        if (spec->numbers[n].age)
            return fail_with_age(model, spec->numbers[n].fields[0], err);
    for (size_t l = 0; l < spec->lookup_count; l++) {
        const struct ps_key_source *sources = spec->lookups[l].sources;
        for (size_t s = 0; s < spec->lookups[l].source_count; s++)
            if (sources[s].time && sources[s].time->part == PS_TIME_AGE)
                return fail_with_age(model, sources[s].field, err);
    }
    return 0;
}

static int build_model(struct ps_onnx_exporter *e, const struct ps_manifest *m,
                       struct ps_error *err)
{
    struct ps_model_source source = {m->model_name, m->model_text, m->model_parameters};
    if (!*m->model_text)
        return ps_fail(err, "the checkpoint has tensors but no model, so there is no graph to "
                            "export; safetensors can hold them");
    if (ps_model_build(&e->model, &e->builder.arena, &source, &m->schema, PS_MODEL_PREDICT, err) <
        0)
        return -1;
    if (ps_layout_check_same(&m->layout, &e->model.layout, err) < 0)
        return ps_fail_prefix(err, "the state does not fit %s", source.name);
    if (refuse_ages(&e->model, err) < 0)
        return -1;
    e->values = ps_onnx_allocate(e, e->model.graph.value_count, sizeof *e->values);
    e->use_counts = ps_onnx_allocate(e, e->model.graph.value_count, sizeof *e->use_counts);
    e->fields = ps_onnx_allocate(e, e->model.schema.field_count, sizeof *e->fields);
    return e->builder.failed ? -1 : ps_onnx_check_ops(&e->model.graph, source.name, err);
}

/* Counts the uses of each value. Returns the size in bytes of the weights that the outputs need. */
static uint64_t count_uses(struct ps_onnx_exporter *e)
{
    const struct ps_graph *graph = &e->model.graph;
    for (size_t n = 0; n < graph->node_count; n++)
        for (size_t i = 0; i < PS_OP_INPUTS_MAX; i++)
            e->use_counts[graph->nodes[n].inputs[i]]++;
    uint64_t size = 0;
    for (size_t id = 1; id < graph->value_count; id++) {
        const struct ps_value *value = &graph->values[id];
        e->use_counts[id] += value->kind == PS_VALUE_OUTPUT;
        if (value->kind == PS_VALUE_WEIGHT && e->use_counts[id] > 0)
            size += ps_value_size(value);
    }
    return size;
}

static void add_outputs(struct ps_onnx_exporter *e)
{
    const struct ps_graph *graph = &e->model.graph;
    for (ps_value_id id = 1; id < graph->value_count; id++) {
        if (graph->values[id].kind != PS_VALUE_OUTPUT)
            continue;
        struct ps_onnx_io *io = &e->outputs[graph->values[id].place];
        io->shape = graph->values[id].shape;
        ps_onnx_add_node(
            &e->builder,
            (struct ps_onnx_node){"Identity", {ps_onnx_native(e, id)}, .outputs = &io->name});
    }
    for (size_t i = 0; i < e->model.output_count; i++)
        ps_onnx_add_io(&e->builder, GRAPH_OUTPUT, e->outputs[i]);
}

static int build_graph(struct ps_onnx_exporter *e)
{
    static void (*const stages[])(struct ps_onnx_exporter *) = {
        ps_onnx_add_fields, ps_onnx_add_keys, ps_onnx_add_tables, ps_onnx_add_ops, add_outputs};
    /* The outputs get their names before any other tensor can take one. */
    for (size_t i = 0; i < e->model.output_count; i++)
        e->outputs[i] = (struct ps_onnx_io){
            ps_onnx_new_name(&e->builder, e->model.outputs[i].name, ""), PS_ONNX_FLOAT};
    for (size_t i = 0; i < PS_COUNT_OF(stages) && !e->builder.failed; i++)
        stages[i](e);
    return ps_onnx_builder_check(&e->builder);
}

static int export(struct ps_onnx_exporter *e, struct ps_buffer *header, const struct ps_file *out,
                  struct ps_error *err)
{
    const struct ps_manifest *m = ps_checkpoint_manifest(e->writer.scan.checkpoint);
    if (build_model(e, m, err) < 0 || check_size(e, count_uses(e), err) < 0 ||
        ps_onnx_blobs_prepare(&e->writer, err) < 0 || build_graph(e) < 0)
        return -1;
    char *contract = ps_onnx_io_metadata(e);
    ps_onnx_put_model_header(header, &e->builder, ps_path_base(m->model_name),
                             contract ? contract : "", m->version);
    free(contract);
    if (ps_onnx_builder_check(&e->builder) < 0 || ps_buffer_check(header, err) < 0 ||
        check_size(e, header->size + e->builder.bytes.size + e->builder.blob_size, err) < 0 ||
        ps_file_write(out, header->data, header->size, err) < 0)
        return -1;
    return ps_onnx_blobs_write(&e->writer, &e->builder, out, err);
}

int ps_onnx_export(struct ps_checkpoint *checkpoint, const struct ps_file *out,
                   struct ps_error *err)
{
    struct ps_onnx_exporter e = {.writer = {{checkpoint}, PS_FILE_CLOSED}, .builder.err = err};
    struct ps_buffer header = {0};
    int result = export(&e, &header, out, err);
    ps_buffer_free(&header);
    ps_onnx_blobs_close(&e.writer);
    ps_onnx_builder_free(&e.builder);
    return result;
}
