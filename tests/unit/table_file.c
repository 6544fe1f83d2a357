/* Row files of several pages, which are written behind and read ahead, and their compression. */
#include "check.h"

#include "checkpoint/table_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { KEY_COUNT = 60000, TABLE_COUNT = 2, WIDTH = 8, WORD_COUNT = 50001 };

static struct ps_table_spec specs[TABLE_COUNT];
static struct ps_saved_table saved[TABLE_COUNT] = {{.form = {WIDTH, 1}}, {.form = {1}}};
static const struct ps_manifest manifest = {.layout = {.tables = specs, .table_count = TABLE_COUNT},
                                            .tables = saved,
                                            .row_files = {{{7, 100}}, 1}};
static uint64_t keys[KEY_COUNT];

struct source {
    size_t next;
    float row[2 * WIDTH];
};

static int compare_hashes(const void *a, const void *b)
{
    return ps_key_hash(*(const uint64_t *)a) < ps_key_hash(*(const uint64_t *)b) ? -1 : 1;
}

static int begin(void *context, size_t table, struct ps_table_state *state, struct ps_error *err)
{
    *state = (struct ps_table_state){PS_NO_DECAY};
    ((struct source *)context)->next = 0;
    return 0;
}

/* Every seventh key is a candidate. */
static int next(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct source *s = context;
    if (s->next == KEY_COUNT)
        return 0;
    uint64_t key = keys[s->next++];
    for (size_t i = 0; i < PS_COUNT_OF(s->row); i++)
        s->row[i] = ps_random_uniform(ps_random_draw(key, i));
    *entry = (struct ps_table_entry){key, (uint32_t)(key % 100), key % 7 == 0};
    entry->row = entry->frequency ? NULL : (const uint8_t *)s->row;
    return 1;
}

static int write_rows(struct ps_file file, struct ps_error *err)
{
    for (size_t i = 0; i < KEY_COUNT; i++)
        keys[i] = i;
    qsort(keys, KEY_COUNT, sizeof *keys, compare_hashes);
    struct ps_sections sections = {file};
    struct source source;
    int result = ps_table_file_write(&sections, &manifest,
                                     (struct ps_entry_stream){&source, begin, next}, err);
    ps_sections_free(&sections);
    return result;
}

static struct ps_table_reader *open_rows(struct ps_entry_stream *rows, const struct ps_file *file)
{
    require(lseek(file->descriptor, 0, SEEK_SET) == 0);
    struct ps_table_reader *reader =
        ps_table_reader_new(rows, &manifest, file, 0, &(struct ps_error){0});
    require(reader);
    return reader;
}

/* Compares at most count_max entries of each table with the source's. */
static int read_rows(const struct ps_file *file, size_t table_count, size_t count_max,
                     struct ps_error *err)
{
    struct ps_entry_stream rows;
    struct ps_table_reader *reader = open_rows(&rows, file);
    int got = 0;
    for (size_t t = 0; got >= 0 && t < table_count; t++) {
        struct source source = {0};
        got = rows.begin(rows.context, t, &(struct ps_table_state){0}, err) < 0 ? -1 : 1;
        while (got > 0 && source.next < count_max) {
            struct ps_table_entry found, wanted;
            got = rows.next(rows.context, &found, err);
            require(got < 0 || got == next(&source, &wanted, err));
            if (got <= 0)
                break;
            require(found.key == wanted.key && found.last_used == wanted.last_used);
            require(found.frequency == wanted.frequency && !found.row == !wanted.row);
            require(!found.row || memcmp(found.row, wanted.row, ps_row_size(saved[t].form)) == 0);
        }
    }
    ps_table_reader_free(reader);
    return got < 0 ? -1 : 0;
}

static void many_pages_come_back_and_damage_in_any_is_found(void **state)
{
    struct ps_error err;
    struct ps_file file;
    assert_succeeds(ps_file_open_temporary(&file, &err));
    assert_succeeds(write_rows(file, &err));
    off_t size = ps_file_size(&file);
    assert_true(size > 3 * (off_t)PS_PAGE_SIZE);
    assert_succeeds(read_rows(&file, TABLE_COUNT, SIZE_MAX, &err));
    assert_succeeds(read_rows(&file, 1, 10, &err)); /* while a page is being read ahead */

    for (off_t at = size / 11; at < size; at += size / 5) {
        uint8_t byte;
        assert_succeeds(ps_file_read_at(&file, &byte, 1, (uint64_t)at, &err));
        require(pwrite(file.descriptor, &(uint8_t){byte ^ 4}, 1, at) == 1);
        assert_fails(read_rows(&file, TABLE_COUNT, SIZE_MAX, &err), "is damaged");
        require(pwrite(file.descriptor, &byte, 1, at) == 1);
    }
    require(ftruncate(file.descriptor, size - PS_SECTION_OVERHEAD) == 0); /* the last section */
    assert_fails(read_rows(&file, TABLE_COUNT, SIZE_MAX, &err), "is truncated");
    ps_file_close(&file);
}

static void a_failed_write_of_a_full_page_is_reported(void **state)
{
    struct ps_error err;
    struct ps_file file = {memfd_create("rows", MFD_ALLOW_SEALING), "rows"};
    require(ftruncate(file.descriptor, PS_PAGE_SIZE / 2) == 0);
    require(fcntl(file.descriptor, F_ADD_SEALS, F_SEAL_GROW) == 0);
    assert_fails(write_rows(file, &err), "cannot write rows");
    ps_file_close(&file);
}

static void each_byte_plane_is_compressed_as_far_as_it_pays(void **state)
{
    /* Two planes are random, one has two random bits, and one is constant. */
    static uint32_t words[WORD_COUNT], back[WORD_COUNT];
    for (size_t i = 0; i < WORD_COUNT; i++)
        words[i] = ((uint32_t)ps_random_draw(1, i) & 0x3ffff) | 0x3f000000;
    struct ps_compressor compressor = {0};
    struct ps_decompressor decompressor = {0};
    const size_t counts[] = {1, 8191, 8192, WORD_COUNT};
    for (size_t i = 0; i < PS_COUNT_OF(counts); i++) {
        struct ps_error err;
        struct ps_buffer packed = {0};
        struct ps_span raw = {(const uint8_t *)words, counts[i] * sizeof *words};
        assert_succeeds(ps_compress_words(&compressor, &packed, raw, &err));
        assert_true(counts[i] < WORD_COUNT || packed.size < WORD_COUNT * 226 / 100);
        assert_succeeds(ps_zstd_decompress(&decompressor, ps_buffer_span(&packed), raw.size, &err));
        ps_bytes_unshuffle((uint8_t *)back, decompressor.raw.data, counts[i], sizeof *words);
        assert_memory_equal(back, words, raw.size);
        ps_buffer_free(&packed);
    }
    ps_compressor_free(&compressor);
    ps_decompressor_free(&decompressor);
}

RUN_TESTS(TEST(many_pages_come_back_and_damage_in_any_is_found),
          TEST(a_failed_write_of_a_full_page_is_reported),
          TEST(each_byte_plane_is_compressed_as_far_as_it_pays))
