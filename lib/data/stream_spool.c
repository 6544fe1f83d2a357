#include "data/stream_spool.h"

#include "base/text.h"
#include "data/chunk_builder.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A segment is a sequence of sections, counted from 1, whose metadata is a u32 count and a
 * chunk. It may end after any of them, so the file `ended` has a line with the stream's length. */
enum { SEGMENT_SIZE = 4 << 20, CACHE_COUNT = 4, LENGTH_SIZE_MAX = 64 };

#define END_FILE "ended"

struct entry {
    uint64_t first, segment; /* the first record of the chunk, and of its file */
    uint32_t record_count, offset, stored_size;
};

/* Room for a segment's path. Threads build these on their own, so they are not in the arena. */
struct path {
    char text[PATH_MAX + 32];
};

struct ps_spool {
    struct ps_arena arena;
    struct ps_dirfd_path folder, end_file; /* by the folder's descriptor, which the spool owns */
    pthread_mutex_t lock;                  /* of the state and the entries */
    struct ps_spool_state state;
    struct entry *entries;
    size_t entry_count, capacity;

    /* The appending thread's. */
    struct ps_sections sections;
    struct path path;
    uint64_t segment;
    struct ps_buffer meta;

    /* The reading thread's. */
    struct ps_chunk_builder builder;
    struct ps_chunk_encoder *encoder;
    struct ps_span *values;
    struct ps_chunk_decoder decoder;
    struct ps_buffer bytes;
    struct cached {
        uint64_t first;
        struct ps_chunk chunk;
    } cache[CACHE_COUNT];
    size_t decoded_count;
};

static struct ps_dirfd_path segment_file(const struct ps_spool *s, uint64_t segment,
                                         struct path *path)
{
    snprintf(path->text, sizeof path->text, "%s/%020ju", s->folder.name, (uintmax_t)segment);
    return (struct ps_dirfd_path){s->folder.base, ps_path_base(path->text), path->text};
}

/* The section is the one that `sections` has just passed. */
static int add_entry(struct ps_spool *s, const struct ps_sections *sections,
                     const struct ps_section *section, struct ps_error *err)
{
    struct ps_cursor meta = {section->meta};
    uint32_t count = ps_get_u32(&meta);
    pthread_mutex_lock(&s->lock);
    int result = ps_grow(&s->entries, &s->capacity, s->entry_count + 1, sizeof *s->entries, err);
    if (result == 0 && count > 0) {
        s->entries[s->entry_count++] =
            (struct entry){.first = s->state.record_count,
                           .segment = s->segment,
                           .record_count = count,
                           .offset = (uint32_t)(sections->offset - section->stored_size),
                           .stored_size = (uint32_t)section->stored_size};
        s->state.record_count += count;
        s->state.record_size = ps_chunk_plain_size(meta.rest) / count;
        s->state.has_ended = false;
    }
    pthread_mutex_unlock(&s->lock);
    return result;
}

static int recover_segment(struct ps_spool *s, const char *name, struct ps_error *err)
{
    struct ps_sections sections = {.index = 1};
    if (!ps_text_to_u64(name, &s->segment))
        return 0;
    struct path path;
    if (ps_dirfd_path_open(&sections.file, segment_file(s, s->segment, &path), O_RDONLY, err) < 0)
        return -1;
    if (s->segment != s->state.record_count) /* what is before a gap is of no use */
        s->entry_count = 0;
    s->state.record_count = s->segment;
    /* A segment has no end mark, so reading goes on until it fails. */
    struct ps_section section;
    while (ps_sections_read(&sections, &section, err) == 0)
        if (add_entry(s, &sections, &section, err) < 0)
            break;
    ps_file_close(&sections.file);
    ps_sections_free(&sections);
    return err->kind == PS_ERROR_DAMAGED ? 0 : -1;
}

/* Leaves the length alone if the line is empty. */
static int read_length(struct ps_spool *s, uint64_t *length, struct ps_error *err)
{
    struct ps_span line;
    if (ps_dirfd_path_read(&line, &s->arena, s->end_file, LENGTH_SIZE_MAX, err) < 0)
        return -1;
    char *text = (char *)line.data;
    text[strcspn(text, "\n")] = '\0';
    if (*text && (!ps_text_to_u64(text, length) || *length < s->state.record_count))
        return ps_fail_damaged(err, "%s is damaged: it does not hold the stream's length",
                               s->end_file.name);
    return 0;
}

static int fail_lost(const struct ps_spool *s, uint64_t first, uint64_t end, struct ps_error *err)
{
    return ps_fail(err,
                   "%s has lost the records from %ju to %ju; to go on without them, use --init and "
                   "a new --dir",
                   s->folder.name, (uintmax_t)first, (uintmax_t)end - 1);
}

static int recover(struct ps_spool *s, uint64_t position, struct ps_error *err)
{
    struct ps_texts names = {0};
    if (ps_dirfd_path_list(&names, &s->arena, s->folder, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (recover_segment(s, names.items[i], err) < 0)
            return -1;
    s->state.has_ended = ps_dirfd_path_exists(s->end_file);
    /* If the machine went down, the job may have trained on more than the disk has. */
    uint64_t length = PS_MAX(s->state.record_count, s->state.has_ended ? 0 : position);
    if (s->state.has_ended && read_length(s, &length, err) < 0)
        return -1;
    if (s->state.record_count < length) {
        if (position < length)
            return fail_lost(s, PS_MAX(position, s->state.record_count), length, err);
        s->state.record_count = length;
        s->entry_count = 0;
    }
    uint64_t first = s->entry_count ? s->entries[0].first : s->state.record_count;
    return first > position ? fail_lost(s, position, first, err) : 0;
}

struct ps_spool *ps_spool_open(struct ps_dirfd_path folder, const struct ps_schema *schema,
                               uint64_t position, struct ps_error *err)
{
    struct ps_spool *s = ps_allocate(1, sizeof *s, err);
    if (!s)
        return NULL;
    pthread_mutex_init(&s->lock, NULL);
    s->sections.file = PS_FILE_CLOSED;
    s->builder.schema = schema;
    s->values = ps_arena_allocate(&s->arena, schema->field_count, sizeof *s->values, err);
    s->encoder = ps_chunk_encoder_new(err);
    struct ps_file held;
    int result = ps_dirfd_path_open(&held, folder, O_RDONLY | O_DIRECTORY, err);
    const char *name = ps_arena_print(&s->arena, err, "%s", folder.name);
    s->folder = (struct ps_dirfd_path){held.descriptor, name ? "." : NULL, name};
    s->end_file = ps_dirfd_path_join(s->folder, &s->arena, err, END_FILE);
    if (result == 0 && s->values && s->encoder && s->end_file.path &&
        recover(s, position, err) == 0)
        return s;
    ps_spool_close(s);
    return NULL;
}

static int close_segment(struct ps_spool *s, struct ps_error *err)
{
    int result = 0;
    if (s->sections.file.descriptor >= 0 && fsync(s->sections.file.descriptor) < 0)
        result = ps_fail_errno(err, "cannot write %s", s->path.text);
    ps_file_close(&s->sections.file);
    return result;
}

void ps_spool_close(struct ps_spool *s)
{
    if (!s)
        return;
    close_segment(s, &(struct ps_error){0});
    ps_file_close(&(struct ps_file){s->folder.base});
    for (size_t i = 0; i < CACHE_COUNT; i++)
        ps_chunk_free(&s->cache[i].chunk);
    ps_sections_free(&s->sections);
    ps_buffer_free(&s->meta);
    ps_chunk_builder_free(&s->builder);
    ps_chunk_encoder_free(s->encoder);
    ps_chunk_decoder_free(&s->decoder);
    ps_buffer_free(&s->bytes);
    pthread_mutex_destroy(&s->lock);
    ps_arena_free(&s->arena);
    free(s->entries);
    free(s);
}

struct ps_spool_state ps_spool_get_state(struct ps_spool *s)
{
    pthread_mutex_lock(&s->lock);
    struct ps_spool_state state = s->state;
    pthread_mutex_unlock(&s->lock);
    return state;
}

static int open_segment(struct ps_spool *s, struct ps_error *err)
{
    s->segment = s->state.record_count;
    s->sections.index = 1;
    s->sections.offset = 0;
    return ps_dirfd_path_open_private(&s->sections.file, segment_file(s, s->segment, &s->path),
                                      O_WRONLY | O_CREAT | O_TRUNC, err);
}

/* The removal is synced before a record follows, or a crash could leave a length that is too short.
 */
static int remove_end(const struct ps_spool *s, struct ps_error *err)
{
    if (ps_dirfd_path_unlink(s->end_file) < 0 && errno != ENOENT)
        return ps_fail_errno(err, "cannot remove %s", s->end_file.name);
    return ps_dirfd_path_sync(s->folder, err);
}

int ps_spool_append(struct ps_spool *s, struct ps_span packed, size_t record_count,
                    struct ps_error *err)
{
    s->meta.size = 0;
    ps_put_u32(&s->meta, record_count);
    ps_put_bytes(&s->meta, packed.data, packed.size);
    struct ps_section section = {PS_TAG_CHUNK, .meta = ps_buffer_span(&s->meta)};
    if (ps_buffer_check(&s->meta, err) < 0 || (s->state.has_ended && remove_end(s, err) < 0) ||
        (s->sections.file.descriptor < 0 && open_segment(s, err) < 0) ||
        ps_sections_write(&s->sections, &section, (struct ps_span){0}, err) < 0 ||
        add_entry(s, &s->sections, &section, err) < 0)
        return -1;
    return s->sections.offset >= SEGMENT_SIZE ? close_segment(s, err) : 0;
}

int ps_spool_end(struct ps_spool *s, struct ps_error *err)
{
    char length[24];
    snprintf(length, sizeof length, "%ju\n", (uintmax_t)s->state.record_count);
    if (close_segment(s, err) < 0 ||
        ps_dirfd_path_replace(s->folder, END_FILE, ps_text_span(length), PS_SYNCED, err) < 0)
        return -1;
    pthread_mutex_lock(&s->lock);
    s->state.has_ended = true;
    pthread_mutex_unlock(&s->lock);
    return 0;
}

/* The entry has no records if the spool lacks that record. */
static struct entry entry_of(struct ps_spool *s, uint64_t record)
{
    pthread_mutex_lock(&s->lock);
    size_t low = 0;
    for (size_t count = s->entry_count; count > 1; count -= count / 2)
        low += s->entries[low + count / 2].first <= record ? count / 2 : 0;
    struct entry entry = s->entry_count ? s->entries[low] : (struct entry){0};
    pthread_mutex_unlock(&s->lock);
    return record - entry.first < entry.record_count ? entry : (struct entry){0};
}

static int decode(struct ps_spool *s, struct cached *cached, struct entry entry,
                  struct ps_error *err)
{
    struct path path;
    struct ps_file file;
    struct ps_section section;
    s->bytes.size = 0;
    uint8_t *room = ps_buffer_extend(&s->bytes, entry.stored_size);
    if (ps_buffer_check(&s->bytes, err) < 0 ||
        ps_dirfd_path_open(&file, segment_file(s, entry.segment, &path), O_RDONLY, err) < 0)
        return -1;
    int result = ps_file_read_at(&file, room, entry.stored_size, entry.offset, err);
    ps_file_close(&file);
    if (result < 0 || !ps_section_parse(ps_buffer_span(&s->bytes), 0, &section))
        return result < 0 ? -1 : ps_fail(err, "%s is damaged at byte %u", path.text, entry.offset);
    cached->first = entry.first;
    return ps_chunk_decode(&cached->chunk, &s->decoder, s->builder.schema,
                           (struct ps_span){section.meta.data + 4, section.meta.size - 4},
                           entry.record_count, entry.first, err);
}

static const struct cached *chunk_with(struct ps_spool *s, uint64_t record, struct ps_error *err)
{
    for (const struct cached *cached = s->cache; cached < s->cache + CACHE_COUNT; cached++)
        if (record - cached->first < cached->chunk.record_count)
            return cached;
    struct entry entry = entry_of(s, record);
    struct cached *cached = &s->cache[s->decoded_count++ % CACHE_COUNT];
    if (entry.record_count == 0)
        ps_error_set(err, PS_ERROR_FAILED, "record %ju of the stream is no longer kept",
                     (uintmax_t)record);
    return entry.record_count > 0 && decode(s, cached, entry, err) == 0 ? cached : NULL;
}

static int add_records(struct ps_spool *s, uint64_t record, uint64_t end, struct ps_error *err)
{
    for (; record < end; record++) {
        const struct cached *cached = chunk_with(s, record, err);
        if (!cached)
            return -1;
        for (size_t f = 0; f < s->builder.schema->field_count; f++)
            s->values[f] = ps_chunk_value(&cached->chunk, f, record - cached->first);
        if (ps_chunk_builder_add(&s->builder, s->values, err) < 0)
            return -1;
        if (s->builder.size > PS_SECTION_SIZE_MAX / 2)
            return ps_fail(err, "a batch of a stream is over the limit of 128 MiB");
    }
    return 0;
}

int ps_spool_read(struct ps_spool *s, uint64_t first, size_t count, struct ps_span *bytes,
                  struct ps_error *err)
{
    struct ps_spool_state state = ps_spool_get_state(s);
    if (first >= state.record_count || (first + count > state.record_count && !state.has_ended))
        return ps_fail(err, "the stream has only %ju records", (uintmax_t)state.record_count);
    if (add_records(s, first, PS_MIN(first + count, state.record_count), err) < 0) {
        ps_chunk_builder_free(&s->builder);
        return -1;
    }
    s->bytes.size = 0;
    ps_put_u32(&s->bytes, s->builder.record_count);
    if (ps_chunk_builder_finish(&s->builder, s->encoder, &s->bytes, err) < 0)
        return -1;
    *bytes = ps_buffer_span(&s->bytes);
    return 0;
}

static void forget_segments_before(struct ps_spool *s, uint64_t segment)
{
    pthread_mutex_lock(&s->lock);
    size_t gone = 0;
    while (gone < s->entry_count && s->entries[gone].segment < segment)
        gone++;
    s->entry_count -= gone;
    if (gone > 0)
        memmove(s->entries, s->entries + gone, s->entry_count * sizeof *s->entries);
    pthread_mutex_unlock(&s->lock);
}

/* It goes by the folder, as a segment that is damaged or lies before a gap has no entries. */
void ps_spool_prune(struct ps_spool *s, uint64_t position)
{
    struct ps_arena arena = {0};
    struct ps_texts names = {0};
    const char *previous = NULL;
    bool is_listed = ps_dirfd_path_list(&names, &arena, s->folder, &(struct ps_error){0}) == 0;
    for (size_t i = 0; is_listed && i < names.count; i++) {
        uint64_t segment;
        if (!ps_text_to_u64(names.items[i], &segment) || segment > position)
            continue;
        forget_segments_before(s, segment);
        if (previous)
            unlinkat(s->folder.base, previous, 0);
        previous = names.items[i];
    }
    ps_arena_free(&arena);
}
