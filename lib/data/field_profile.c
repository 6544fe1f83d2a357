#include "data/field_profile.h"

#include "base/random.h"
#include "os/thread_pool.h"

#include <math.h>
#include <stdlib.h>

#define XXH_INLINE_ALL /* a call costs as much as hashing a short id */
#include <xxhash.h>

enum {
    /* Chunks are taken in waves, so that a field's table stays in the cache for many of them. */
    WAVE_CHUNKS_MAX = 256,
    WAVE_SIZE = 16 << 20,
    SLOTS_MIN = 4096,
    SMALL_COUNT = 256, /* integers below this, such as counts and pixels, are tallied in an array */
    BLOCK_COUNT = PS_VALUE_COUNTS_BLOCK,
};

struct field_state {
    const struct ps_field *field;
    struct ps_field_profile *profile;
    struct ps_value_counts counts;
    bool has_range;
};

/* Values on their way into a table, whose slots are fetched meanwhile. */
struct block {
    uint64_t hashes[BLOCK_COUNT], weights[BLOCK_COUNT];
    struct ps_span values[BLOCK_COUNT];
    size_t count;
};

struct thread_state {
    struct ps_chunk_view view;
    struct ps_buffer weights;
    struct block block;
    size_t failed_task; /* the first, plus 1 */
    struct ps_error err;
};

struct pass {
    struct ps_arena arena;
    struct field_state *fields;
    struct thread_state *threads;
    size_t field_count, task_count;
    struct ps_packed_chunk wave[WAVE_CHUNKS_MAX];
    size_t chunk_count;
};

static void keep(struct ps_profiled_value *kept, struct ps_span value)
{
    kept->size = PS_MIN(value.size, sizeof kept->bytes);
    kept->is_cut = kept->size < value.size;
    memcpy(kept->bytes, value.data, kept->size);
}

static bool is_below(const struct ps_field *field, struct ps_span a, struct ps_span b)
{
    if (ps_field_has_strings(field))
        return a.data[0] == b.data[0] ? ps_span_compare(a, b) < 0 : a.data[0] < b.data[0];
    if (field->dtype == PS_I64)
        return ps_integer_read(PS_I64, a.data, 0) < ps_integer_read(PS_I64, b.data, 0);
    return ps_dtype_read(field->dtype, a.data, 0) < ps_dtype_read(field->dtype, b.data, 0);
}

static void widen_range(struct field_state *s, struct ps_span value)
{
    struct ps_profiled_value *min = &s->profile->min, *max = &s->profile->max;
    if (!s->has_range || is_below(s->field, value, (struct ps_span){min->bytes, min->size}))
        keep(min, value);
    if (!s->has_range || is_below(s->field, (struct ps_span){max->bytes, max->size}, value))
        keep(max, value);
    s->has_range = true;
}

/* A count rises only while its value is at hand, so the table need not keep any value. */
static void rank(struct ps_field_profile *p, struct ps_value_count tally, struct ps_span value)
{
    size_t at = 0;
    while (at < p->commonest_count && p->commonest[at].tally.hash != tally.hash)
        at++;
    if (at < p->commonest_count && p->commonest[at].tally.count >= tally.count)
        return;
    if (at == p->commonest_count) {
        p->commonest_count = PS_MIN(at + 1, PS_PROFILE_COMMONEST_MAX);
        at = p->commonest_count - 1;
        keep(&p->commonest[at], value);
    }
    p->commonest[at].tally = tally;
    for (; at > 0 && p->commonest[at - 1].tally.count < tally.count; at--) {
        struct ps_profiled_value lower = p->commonest[at - 1];
        p->commonest[at - 1] = p->commonest[at];
        p->commonest[at] = lower;
    }
}

static int flush(struct field_state *s, struct block *b, struct ps_error *err)
{
    enum { AHEAD = 16 };
    struct ps_field_profile *p = s->profile;
    if (ps_value_counts_reserve(&s->counts, b->count, err) < 0)
        return -1;
    for (size_t i = 0; i < PS_MIN(b->count, AHEAD); i++)
        ps_value_counts_prefetch(&s->counts, b->hashes[i]);
    for (size_t i = 0; i < b->count; i++) {
        ps_value_counts_prefetch(&s->counts, b->hashes[PS_MIN(i + AHEAD, b->count - 1)]);
        struct ps_value_count tally = ps_value_counts_add(&s->counts, b->hashes[i], b->weights[i]);
        p->value_count += b->weights[i];
        if (tally.count == b->weights[i])
            widen_range(s, b->values[i]);
        if (tally.count > p->commonest[PS_PROFILE_COMMONEST_MAX - 1].tally.count)
            rank(p, tally, b->values[i]);
    }
    b->count = 0;
    return 0;
}

static inline int add(struct field_state *s, struct thread_state *t, uint64_t hash, uint64_t weight,
                      struct ps_span value)
{
    struct block *b = &t->block;
    b->hashes[b->count] = hash;
    b->weights[b->count] = weight;
    b->values[b->count++] = value;
    return b->count == BLOCK_COUNT ? flush(s, b, &t->err) : 0;
}

static int add_strings(struct field_state *s, struct thread_state *t,
                       const struct ps_item_column *c, const uint32_t *weights)
{
    for (size_t e = 0; e < c->entry_count; e++) {
        struct ps_span text = ps_item_column_string(c, e);
        uint64_t weight = weights ? weights[e] : 1;
        if (text.size == 0)
            s->profile->missing_count += weight;
        else if (weight > 0 && add(s, t, XXH3_64bits(text.data, text.size), weight, text) < 0)
            return -1;
    }
    return 0;
}

/* Returns false for a missing number. The two zeros of a float are one value. */
static inline bool read_bits(enum ps_dtype dtype, const uint8_t *entries, size_t entry,
                             uint64_t *bits)
{
    if (dtype != PS_F32 && dtype != PS_F64) {
        *bits = (uint64_t)ps_integer_read(dtype, entries, entry);
        return *bits != (uint64_t)PS_MISSING_I64;
    }
    double number = ps_dtype_read(dtype, entries, entry) + 0.0;
    memcpy(bits, &number, sizeof *bits);
    return !isnan(number);
}

/* The hash of a number is a bijection, so no two are taken for one. */
static int add_numbers(struct field_state *s, struct thread_state *t,
                       const struct ps_item_column *c, const uint32_t *weights)
{
    enum ps_dtype dtype = s->field->dtype;
    size_t width = ps_dtype_size(dtype);
    uint64_t small_weights[SMALL_COUNT] = {0}, bits;
    const uint8_t *small_values[SMALL_COUNT];
    for (size_t e = 0; e < c->entry_count; e++) {
        uint64_t weight = weights ? weights[e] : 1;
        struct ps_span value = {c->entries + e * width, width};
        if (!read_bits(dtype, c->entries, e, &bits)) {
            s->profile->missing_count += weight;
        } else if (bits < SMALL_COUNT) {
            small_weights[bits] += weight;
            small_values[bits] = value.data;
        } else if (weight > 0 && add(s, t, ps_random_draw(0, bits), weight, value) < 0) {
            return -1;
        }
    }
    for (size_t n = 0; n < SMALL_COUNT; n++)
        if (small_weights[n] > 0 && add(s, t, ps_random_draw(0, n), small_weights[n],
                                        (struct ps_span){small_values[n], width}) < 0)
            return -1;
    return 0;
}

/* Each entry of a dictionary goes into the table once, weighted by its uses. */
static int add_column(struct field_state *s, struct thread_state *t, const struct ps_item_column *c)
{
    uint32_t *weights = NULL;
    if (c->codes) {
        weights = ps_room_reserve(&t->weights, c->entry_count, sizeof *weights, &t->err);
        if (!weights)
            return -1;
        memset(weights, 0, c->entry_count * sizeof *weights);
        for (size_t i = 0; i < c->item_count; i++)
            weights[c->codes[i]]++;
    }
    for (size_t r = 0; c->item_ends && r < c->record_count; r++)
        s->profile->missing_count += ps_start_of(c->item_ends, r) == c->item_ends[r];
    if ((c->entry_ends ? add_strings : add_numbers)(s, t, c, weights) < 0)
        return -1;
    return flush(s, &t->block, &t->err);
}

/* A task has every task_count-th field. */
static int add_wave(struct pass *p, size_t task, struct thread_state *t)
{
    for (size_t i = 0; i < p->chunk_count; i++) {
        if (ps_chunk_view_start(&t->view, &p->wave[i], &t->err) < 0)
            return -1;
        for (size_t f = task; f < p->field_count; f += p->task_count) {
            const struct ps_item_column *c = ps_chunk_view_read(&t->view, f, &t->err);
            if (!c || add_column(&p->fields[f], t, c) < 0)
                return -1;
        }
    }
    return 0;
}

static void run_task(void *context, size_t task, size_t thread)
{
    struct pass *p = context;
    struct thread_state *t = &p->threads[thread];
    if (!t->failed_task && add_wave(p, task, t) < 0)
        t->failed_task = task + 1;
}

/* Returns 1 if more chunks may follow, 0 if not, or -1. */
static int read_wave(struct pass *p, struct ps_shard_concat *input, uint64_t *record_count,
                     struct ps_error *err)
{
    size_t size = 0;
    for (size_t i = 0; i < p->chunk_count; i++)
        if (p->wave[i].packed.capacity > WAVE_SIZE / 16)
            ps_buffer_free(&p->wave[i].packed);
    for (p->chunk_count = 0; p->chunk_count < WAVE_CHUNKS_MAX && size < WAVE_SIZE;
         p->chunk_count++) {
        struct ps_packed_chunk *chunk = &p->wave[p->chunk_count];
        int found = ps_packed_chunk_read(chunk, input, err);
        if (found <= 0)
            return found;
        size += chunk->packed.size;
        *record_count += chunk->record_count;
    }
    return 1;
}

static int run(struct pass *p, struct ps_data_profile *profile, struct ps_shard_concat *input,
               struct ps_thread_pool *pool, size_t thread_count, struct ps_error *err)
{
    /* Before format 4 a chunk is decompressed as a whole, by each task. */
    enum { TASKS_MAX = 64 };
    bool is_columnar = input->readers[0].sections.format >= 4;
    p->task_count =
        PS_MIN(p->field_count, is_columnar ? PS_MAX(TASKS_MAX, thread_count) : thread_count);
    for (int found = 1; found > 0;) {
        found = read_wave(p, input, &profile->record_count, err);
        if (found < 0)
            return -1;
        ps_thread_pool_run(pool, p->task_count, run_task, p);
        const struct thread_state *failed = NULL;
        for (const struct thread_state *t = p->threads; t < p->threads + thread_count; t++)
            if (t->failed_task && (!failed || t->failed_task < failed->failed_task))
                failed = t;
        if (failed) {
            *err = failed->err;
            return -1;
        }
    }
    return 0;
}

static int open_pass(struct pass *p, struct ps_field_profile *profiles,
                     const struct ps_schema *schema, size_t thread_count, size_t memory_size,
                     struct ps_error *err)
{
    struct field_state *fields =
        ps_arena_allocate(&p->arena, schema->field_count, sizeof *fields, err);
    p->threads = ps_arena_allocate(&p->arena, thread_count, sizeof *p->threads, err);
    if (!fields || !p->threads)
        return -1;
    size_t slot_count = SLOTS_MIN;
    while (2 * slot_count * sizeof(struct ps_value_count) <= memory_size / schema->field_count)
        slot_count *= 2;
    p->fields = fields;
    p->field_count = schema->field_count;
    for (size_t f = 0; f < p->field_count; f++)
        fields[f] = (struct field_state){&schema->fields[f], &profiles[f],
                                         .counts.slot_count_max = slot_count};
    for (size_t t = 0; t < thread_count; t++)
        p->threads[t].view.wanted = schema;
    return 0;
}

static void close_pass(struct pass *p, size_t thread_count)
{
    for (size_t f = 0; f < p->field_count; f++) {
        struct field_state *s = &p->fields[f];
        s->profile->count_error = s->counts.error;
        s->profile->distinct_count =
            PS_MIN(ps_value_counts_distinct(&s->counts), s->profile->value_count);
        ps_value_counts_free(&s->counts);
    }
    for (size_t t = 0; p->threads && t < thread_count; t++) {
        ps_chunk_view_free(&p->threads[t].view);
        ps_buffer_free(&p->threads[t].weights);
    }
    for (size_t i = 0; i < WAVE_CHUNKS_MAX; i++)
        ps_buffer_free(&p->wave[i].packed);
    ps_arena_free(&p->arena);
}

int ps_data_profile_read(struct ps_data_profile *profile, struct ps_arena *arena,
                         struct ps_shard_concat *input, size_t thread_count, size_t memory_size,
                         struct ps_error *err)
{
    const struct ps_schema *schema = &input->schema;
    struct pass p = {0};
    thread_count = PS_MIN(thread_count, schema->field_count);
    *profile = (struct ps_data_profile){
        .fields = ps_arena_allocate(arena, schema->field_count, sizeof *profile->fields, err)};
    struct ps_thread_pool *pool = profile->fields ? ps_thread_pool_new(thread_count, err) : NULL;
    int result = pool ? open_pass(&p, profile->fields, schema, thread_count, memory_size, err) : -1;
    if (result == 0)
        result = run(&p, profile, input, pool, thread_count, err);
    ps_thread_pool_free(pool);
    close_pass(&p, thread_count);
    return result;
}
