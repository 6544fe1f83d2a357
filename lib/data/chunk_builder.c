#include "data/chunk_builder.h"

#include <stdlib.h>

/* A column does not keep room beyond this, or each could come to hold the largest value. */
enum { KEPT_SIZE_MAX = 1 << 20 };

int ps_chunk_builder_add(struct ps_chunk_builder *draft, const struct ps_span *values,
                         struct ps_error *err)
{
    const struct ps_schema *schema = draft->schema;
    if (!draft->columns)
        draft->columns = ps_allocate(schema->field_count, sizeof *draft->columns, err);
    if (!draft->columns)
        return -1;
    size_t size = 0;
    for (size_t f = 0; f < schema->field_count; f++) {
        struct ps_draft_column *column = &draft->columns[f];
        if (schema->fields[f].form != PS_FORM_ARRAY) {
            ps_put_short(&column->sizes, &(uint32_t){(uint32_t)values[f].size}, 4);
            size += 4;
        }
        size += values[f].size;
        if (size > PS_RECORD_SIZE_MAX)
            return ps_fail(err, "a record is over the limit of 64 MiB");
        ps_put_short(&column->values, values[f].data, values[f].size);
    }
    draft->record_count++;
    draft->size += size;
    return 0;
}

static void move_as_planes(struct ps_buffer *planes, struct ps_buffer *column, size_t width)
{
    planes->failed |= column->failed;
    uint8_t *room = ps_buffer_extend(planes, column->size);
    if (room && column->size > 0)
        ps_planes_split(room, column->data, column->size / width, width);
    column->size = 0;
    if (column->capacity > KEPT_SIZE_MAX)
        ps_buffer_free(column);
}

static int move_all(struct ps_chunk_builder *draft, struct ps_error *err)
{
    draft->planes.size = draft->record_count = draft->size = 0;
    for (size_t f = 0; f < draft->schema->field_count; f++) {
        move_as_planes(&draft->planes, &draft->columns[f].sizes, 4);
        move_as_planes(&draft->planes, &draft->columns[f].values,
                       ps_dtype_size(draft->schema->fields[f].dtype));
    }
    return ps_buffer_check(&draft->planes, err);
}

int ps_chunk_builder_write(struct ps_chunk_builder *draft, struct ps_sections *sections,
                           struct ps_section *section, struct ps_error *err)
{
    uint8_t meta[4];
    ps_store_integer(meta, draft->record_count, sizeof meta);
    *section = (struct ps_section){PS_TAG_CHUNK, .meta = {meta, sizeof meta}};
    int result = move_all(draft, err);
    if (result == 0)
        result = ps_sections_write(sections, section, ps_buffer_span(&draft->planes), err);
    section->meta = (struct ps_span){0};
    return result;
}

int ps_chunk_builder_pack(struct ps_chunk_builder *draft, struct ps_buffer *out,
                          struct ps_error *err)
{
    return move_all(draft, err) < 0 ? -1 : ps_pack(out, ps_buffer_span(&draft->planes), err);
}

void ps_chunk_builder_free(struct ps_chunk_builder *draft)
{
    for (size_t f = 0; draft->columns && f < draft->schema->field_count; f++) {
        ps_buffer_free(&draft->columns[f].sizes);
        ps_buffer_free(&draft->columns[f].values);
    }
    free(draft->columns);
    ps_buffer_free(&draft->planes);
    *draft = (struct ps_chunk_builder){draft->schema};
}
