#include "schema/field_usage.h"

#include <math.h>

void ps_field_usage_put(struct ps_buffer *buffer, const struct ps_field_usage *usage)
{
    ps_put_u8(buffer, usage->is_id);
    ps_put_u8(buffer, usage->is_amount);
    ps_put_u8(buffer, usage->has_rare_values);
    ps_put_u8(buffer, usage->is_skewed);
    ps_put_u8(buffer, usage->was_integer);
    ps_put_f64(buffer, usage->mean);
    ps_put_f64(buffer, usage->variance);
    ps_put_u32(buffer, usage->edge_count);
    for (size_t i = 0; i < usage->edge_count; i++)
        ps_put_f64(buffer, usage->edges[i]);
}

const struct ps_field_usage *ps_field_usage_get(struct ps_cursor *cursor, struct ps_arena *arena)
{
    struct ps_field_usage usage = {0};
    usage.is_id = ps_get_u8(cursor);
    usage.is_amount = ps_get_u8(cursor);
    usage.has_rare_values = ps_get_u8(cursor);
    usage.is_skewed = ps_get_u8(cursor);
    usage.was_integer = ps_get_u8(cursor);
    usage.mean = ps_get_f64(cursor);
    usage.variance = ps_get_f64(cursor);
    double *edges = ps_get_array(cursor, arena, &usage.edge_count, sizeof *edges, sizeof *edges);
    ps_cursor_require(cursor, isfinite(usage.mean) && isfinite(usage.variance) &&
                                  usage.variance >= 0 && usage.edge_count <= PS_USAGE_EDGES_MAX);
    for (size_t i = 0; i < usage.edge_count && !cursor->failed; i++) {
        edges[i] = ps_get_f64(cursor);
        ps_cursor_require(cursor, isfinite(edges[i]) && (i == 0 || edges[i] > edges[i - 1]));
    }
    usage.edges = edges;
    struct ps_error ignored;
    const struct ps_field_usage *copy = ps_arena_copy(arena, &usage, sizeof usage, &ignored);
    ps_cursor_require(cursor, copy != NULL);
    return cursor->failed ? NULL : copy;
}
