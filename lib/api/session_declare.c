/* A session's tensors and embedding tables. They reach server 0 as a checkpoint of step 0. */
#include "api/session.h"

#include "checkpoint/checkpoint.h"
#include "model/model.h"

#include <math.h>
#include <stdlib.h>

enum { NAME_SIZE_MAX = 1024 };

static int check_name(struct ps_session *s, const char **name, struct ps_error *err)
{
    if (!s || s->has_started)
        return ps_fail_usage(
            err, "tensors and tables must be declared on a session before its first lease");
    if (!*name || !**name || strlen(*name) > NAME_SIZE_MAX)
        return ps_fail_usage(err, "a name must have 1 to %d bytes", NAME_SIZE_MAX);
    if (ps_layout_find(&s->layout, *name) || ps_layout_find_table(&s->layout, *name))
        return ps_fail_usage(err, "%s has been declared already", *name);
    *name = ps_arena_print(&s->arena, err, "%s", *name);
    return *name ? 0 : -1;
}

static int add(struct ps_session *s, struct ps_tensor tensor, size_t rank, const size_t *sizes,
               const float *values, struct ps_error *err)
{
    if (check_name(s, &tensor.name, err) < 0)
        return -1;
    if (rank > PS_RANK_MAX || (rank > 0 && !sizes))
        return ps_fail_usage(err, "%s needs its sizes, at most %d of them", tensor.name,
                             PS_RANK_MAX);
    for (; tensor.shape.rank < rank; tensor.shape.rank++)
        tensor.shape.sizes[tensor.shape.rank] = sizes[tensor.shape.rank];
    if (!ps_shape_is_valid(&tensor.shape))
        return ps_fail_usage(err, "%s, of shape %s, must have 1 to 2^34 elements", tensor.name,
                             ps_shape_to_text(&tensor.shape).text);
    size_t count = ps_shape_count(&tensor.shape), size = s->initial_weights.size;
    if (values && !ps_floats_are_finite(values, count))
        return ps_fail_usage(err, "the initial values of %s are not finite", tensor.name);
    uint8_t *room = ps_buffer_extend(&s->initial_weights, count * sizeof *values);
    if (!room || ps_layout_add(&s->layout, &s->arena, tensor, err) < 0) {
        s->initial_weights.size = size;
        return room ? -1 : ps_fail(err, "out of memory");
    }
    if (values)
        memcpy(room, values, count * sizeof *values);
    else
        memset(room, 0, count * sizeof *values);
    return (int)s->layout.tensor_count - 1;
}

int ps_session_add_tensor(struct ps_session *s, const char *name, size_t rank, const size_t *sizes,
                          const float *values, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    return add(s, (struct ps_tensor){name, PS_TENSOR_DENSE}, rank, sizes, values, err);
}

int ps_session_add_statistic(struct ps_session *s, const char *name, size_t rank,
                             const size_t *sizes, const float *values, double momentum,
                             struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (!(momentum >= 0 && momentum <= 1))
        return ps_fail_usage(err, "a statistic's momentum must be from 0 to 1");
    return add(s, (struct ps_tensor){name, PS_TENSOR_STATISTIC, .momentum = momentum}, rank, sizes,
               values, err);
}

int ps_session_add_table(struct ps_session *s, const char *name, size_t width, double spread,
                         struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (check_name(s, &name, err) < 0)
        return -1;
    if (!(spread >= 0 && spread <= 1e30))
        return ps_fail_usage(err, "the spread of %s must be from 0 to 1e30", name);
    if (ps_layout_add_table(&s->layout, &s->arena, (struct ps_table_spec){name, width, spread},
                            err) == 0)
        return (int)s->layout.table_count - 1;
    err->kind = PS_ERROR_USAGE;
    return -1;
}

int ps_session_check_rows(const struct ps_session *s, int table, const uint64_t *keys,
                          size_t key_count, const float *values, size_t count, struct ps_error *err)
{
    if (ps_check_index("table", table, s->layout.table_count, err) < 0)
        return -1;
    const struct ps_table_spec *t = &s->layout.tables[table];
    if (count / t->width != key_count || count % t->width)
        return ps_fail_usage(err, "%zu rows of %s, of width %zu, are not %zu floats", key_count,
                             t->name, t->width, count);
    if (key_count > 0 && (!keys || !values))
        return ps_fail_usage(err, "the keys or the floats are NULL");
    return 0;
}

int ps_session_set_rows(struct ps_session *s, int table, const uint64_t *keys, size_t key_count,
                        const float *values, size_t count, struct ps_error *err)
{
    err = PS_ERROR_OR_SPARE(err);
    if (!s || s->has_started)
        return ps_fail_usage(err, "rows must be set on a session before its first lease");
    if (ps_session_check_rows(s, table, keys, key_count, values, count, err) < 0)
        return -1;
    if (!ps_floats_are_finite(values, count))
        return ps_fail_usage(err, "the initial rows of %s are not finite",
                             s->layout.tables[table].name);
    struct ps_session_table *t = &s->tables[table];
    ps_put_bytes(&t->initial_keys, keys, key_count * sizeof *keys);
    ps_put_bytes(&t->initial_rows, values, count * sizeof *values);
    return ps_buffer_check(&t->initial_keys, err) < 0 ? -1 : ps_buffer_check(&t->initial_rows, err);
}

void ps_session_free_initial_values(struct ps_session *s)
{
    ps_buffer_free(&s->initial_weights);
    for (size_t t = 0; t < s->layout.table_count; t++) {
        ps_buffer_free(&s->tables[t].initial_keys);
        ps_buffer_free(&s->tables[t].initial_rows);
    }
}

struct declaration {
    const struct ps_session *session;
    struct sort_entry {
        uint64_t hash, key;
        const uint8_t *row;
    } * entries; /* of the table at hand */
    size_t count, done_count;
};

static const float *give_chunk(void *context, const struct ps_dense_chunk *chunk,
                               struct ps_error *err)
{
    const struct declaration *w = context;
    return (const float *)(const void *)w->session->initial_weights.data + chunk->slice.first;
}

static int compare_entries(const void *a, const void *b)
{
    const struct sort_entry *left = a, *right = b;
    if (left->hash != right->hash)
        return left->hash < right->hash ? -1 : 1;
    return (left->row > right->row) - (left->row < right->row);
}

static int begin_table(void *context, size_t table, struct ps_table_state *state,
                       struct ps_error *err)
{
    struct declaration *w = context;
    const struct ps_session_table *t = &w->session->tables[table];
    const uint64_t *keys = (const void *)t->initial_keys.data;
    size_t row_size = w->session->layout.tables[table].width * sizeof(float);
    free(w->entries);
    *w = (struct declaration){w->session, .count = t->initial_keys.size / sizeof *keys};
    *state = (struct ps_table_state){PS_NO_DECAY};
    w->entries = ps_allocate(w->count, sizeof *w->entries, err);
    if (!w->entries || ps_buffer_check(&t->initial_rows, err) < 0)
        return -1;
    for (size_t i = 0; i < w->count; i++)
        w->entries[i] =
            (struct sort_entry){ps_key_hash(keys[i]), keys[i], t->initial_rows.data + i * row_size};
    qsort(w->entries, w->count, sizeof *w->entries, compare_entries);
    return 0;
}

/* Of a key that was set twice, the later row holds. */
static int next_entry(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct declaration *w = context;
    while (w->done_count + 1 < w->count &&
           w->entries[w->done_count].hash == w->entries[w->done_count + 1].hash)
        w->done_count++;
    if (w->done_count == w->count)
        return 0;
    const struct sort_entry *next = &w->entries[w->done_count++];
    *entry = (struct ps_table_entry){next->key, .row = next->row};
    return 1;
}

int ps_session_write_declaration(void *session, const struct ps_file *file, struct ps_error *err)
{
    struct ps_session *s = session;

    struct ps_manifest manifest = {
        .identity = ps_unique_number(),
        .loss_average = NAN,
        .fingerprint = "",
        .model_name = PS_NO_MODEL,
        .model_text = "",
        .schema = {&(struct ps_field){"record", .dtype = PS_I64}, 1},
        .layout = s->layout,
    };
    if (ps_manifest_strip(&manifest, &s->arena, err) < 0)
        return -1;
    struct declaration w = {s};
    int result = ps_checkpoint_write_stream(
        file, &manifest,
        (struct ps_checkpoint_source){give_chunk, &w, .all_rows = {&w, begin_table, next_entry}},
        err);
    free(w.entries);
    return result;
}
