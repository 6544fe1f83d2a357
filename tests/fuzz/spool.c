/* A stream's spool, over several starts, while its files come to harm.
 *
 * Each line is a letter and up to two numbers. A segment goes by its first record.
 *
 *     a COUNT [BYTE]   appends the sample's chunk as so many records, perhaps with that byte wrong
 *     e                ends the stream
 *     r FIRST COUNT    reads
 *     p POSITION       prunes
 *     o POSITION       starts anew
 *     c SEGMENT SIZE   cuts so many bytes off a file
 *     f SEGMENT BYTE   flips a byte of it
 *     m SEGMENT OTHER  renames it
 *     w TEXT           overwrites the file that marks the end */
#include "bench.h"
#include "data/stream_spool.h"
#include "drive.h"
#include "target.h"

#include <fcntl.h>
#include <unistd.h>

enum { LINES_MAX = 64, READ_COUNT_MAX = 64 };

struct trial {
    struct ps_arena arena;
    const struct ps_schema *schema;
    struct ps_spool *spool;
};

static const char *segment_path(struct trial *t, uint64_t segment)
{
    return ps_arena_print(&t->arena, &(struct ps_error){0}, "%s/%020ju", fuzz_folder(),
                          (uintmax_t)segment);
}

static void harm(const char *path, bool cuts, uint64_t number)
{
    struct ps_file file = {open(path, O_RDWR | O_CLOEXEC), path};
    int64_t size = file.descriptor < 0 ? 0 : ps_file_size(&file);
    uint8_t byte;
    if (cuts && size > 0) {
        FUZZ_REQUIRE(ftruncate(file.descriptor, size - (off_t)PS_MIN(number, (uint64_t)size)) == 0);
    } else if (size > 0) {
        off_t at = (off_t)(number % (uint64_t)size);
        FUZZ_REQUIRE(pread(file.descriptor, &byte, 1, at) == 1 &&
                     pwrite(file.descriptor, &(uint8_t){(uint8_t)~byte}, 1, at) == 1);
    }
    ps_file_close(&file);
}

/* The spool takes a chunk from the pipe without looking into it. */
static int append(struct trial *t, uint32_t count, uint64_t wrong_byte, struct ps_error *err)
{
    struct ps_span packed;
    fuzz_must(ps_dataset_read(fuzz_sample_data(), 0, &packed, err), err);
    uint8_t *copy = fuzz_copy(packed);
    if (wrong_byte > 0)
        copy[wrong_byte % packed.size] ^= 0xff;
    int result = ps_spool_append(t->spool, (struct ps_span){copy, packed.size}, count, err);
    free(copy);
    return result;
}

/* What it gives is a sound chunk. */
static int read_batch(struct trial *t, uint64_t first, size_t count, struct ps_error *err)
{
    struct ps_cursor batch = {0};
    if (ps_spool_read(t->spool, first, count, &batch.rest, err) < 0)
        return -1;
    struct ps_chunk chunk = {0};
    struct ps_chunk_decoder decoder = {0};
    size_t found = ps_get_u32(&batch);
    FUZZ_REQUIRE(found == PS_MIN(count, ps_spool_get_state(t->spool).record_count - first));
    fuzz_must(ps_chunk_decode(&chunk, &decoder, t->schema, batch.rest, found, first, err), err);
    ps_chunk_free(&chunk);
    ps_chunk_decoder_free(&decoder);
    return 0;
}

static int start(struct trial *t, uint64_t position, struct ps_error *err)
{
    ps_spool_close(t->spool);
    return (t->spool = ps_spool_open(ps_dirfd_path_of(fuzz_folder()), t->schema, position, err))
               ? 0
               : -1;
}

static int obey(struct trial *t, const char *line, struct ps_error *err)
{
    char *rest;
    uint64_t a = strtoull(line + !!*line, &rest, 10), b = strtoull(rest, NULL, 10);
    bool has_ended = ps_spool_get_state(t->spool).has_ended;
    switch (*line) {
    case 'a':
        return has_ended ? 0 : append(t, (uint32_t)a, b, err);
    case 'e':
        return has_ended ? 0 : ps_spool_end(t->spool, err);
    case 'r':
        return read_batch(t, a, PS_MIN(PS_MAX(b, 1), READ_COUNT_MAX), err);
    case 'p':
        ps_spool_prune(t->spool, a);
        return 0;
    case 'o':
        return start(t, a, err);
    case 'c':
    case 'f':
        harm(segment_path(t, a), *line == 'c', b);
        return 0;
    case 'm':
        (void)!rename(segment_path(t, a), segment_path(t, b));
        return 0;
    case 'w':
        fuzz_write_file("ended", ps_text_span(line + 1 + (line[1] == ' ')), &t->arena);
        return 0;
    default:
        return 0;
    }
}

int fuzz_spool(struct ps_span input, struct ps_error *err)
{
    struct trial t = {.schema = &ps_dataset_catalog(fuzz_sample_data())->schema};
    int result = start(&t, 0, err);
    for (size_t i = 0; result == 0 && input.size > 0 && i < LINES_MAX; i++)
        result = obey(&t, fuzz_cut_text(&input, "\n", &t.arena), err);
    ps_spool_close(t.spool);
    ps_arena_free(&t.arena);
    return result;
}
