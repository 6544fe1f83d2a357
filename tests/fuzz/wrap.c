#include "wrap.h"

#include "base/crc32c.h"
#include "base/text.h"
#include "bench.h"
#include "container/section.h"
#include "notation.h"
#include "parquet/format.h"
#include "parquet_file.h"

#include <archive.h>
#include <archive_entry.h>
#include <lz4.h>
#include <snappy-c.h>
#define ZLIB_CONST
#include <zlib.h>

enum { FILES_MAX = 12, WRAPPERS_MAX = 4, FILLED_SIZE_MAX = 1 << 15 };
enum { PLAIN, SNAPPY, GZIP };

struct files {
    const char *names[FILES_MAX];
    struct ps_buffer contents[FILES_MAX];
    size_t count;
};

static void put_span(struct ps_buffer *out, struct ps_span bytes)
{
    ps_put_bytes(out, bytes.data, bytes.size);
}

static void fill(struct ps_buffer *out, struct ps_span in, size_t size)
{
    uint8_t *room = ps_buffer_extend(out, size);
    for (size_t i = 0; i < size; i++)
        room[i] = in.size ? in.data[i % in.size] : 0;
}

static void put_deflated(struct ps_buffer *out, struct ps_span in, unsigned is_gzip)
{
    size_t size = 2 * in.size + 64;
    z_stream z = {in.data, (uInt)in.size, .next_out = ps_buffer_extend(out, size),
                  .avail_out = (uInt)size};
    FUZZ_REQUIRE(deflateInit2(&z, 1, Z_DEFLATED, is_gzip ? 16 + 9 : 9, 1, 0) == Z_OK &&
                 deflate(&z, Z_FINISH) == Z_STREAM_END && deflateEnd(&z) == Z_OK);
    out->size -= z.avail_out;
}

static void put_zstd(struct ps_buffer *out, struct ps_span in, unsigned unused)
{
    struct ps_error err;
    struct ps_compressor compressor = {0};
    fuzz_must(ps_compress(&compressor, out, in, &err), &err);
    ps_compressor_free(&compressor);
}

static void put_snappy(struct ps_buffer *out, struct ps_span in, unsigned is_framed)
{
    size_t start = out->size, room_size = snappy_max_compressed_length(in.size), size = room_size;
    if (is_framed)
        ps_put_u64(out, (uint64_t)ps_crc32c_masked(in) << 32);
    char *room = (char *)ps_buffer_extend(out, room_size);
    FUZZ_REQUIRE(snappy_compress((const char *)in.data, in.size, room, &size) == SNAPPY_OK);
    out->size -= room_size - size;
    if (is_framed)
        ps_store_integer(out->data + start + 1, size + 4, 3);
}

static void put_lz4(struct ps_buffer *out, struct ps_span in, bool has_hadoop_sizes)
{
    int room_size = LZ4_compressBound((int)in.size);
    char *room = (char *)ps_buffer_extend(out, 8 * (size_t)has_hadoop_sizes + (size_t)room_size);
    int size = LZ4_compress_default((const char *)in.data, room + 8 * (size_t)has_hadoop_sizes,
                                    (int)in.size, room_size);
    if (has_hadoop_sizes)
        ps_store_integer((uint8_t *)room, __builtin_bswap64(in.size << 32 | (size_t)size), 8);
    out->size -= (size_t)(room_size - size);
}

/* The bytes of any other codec stay as they are. */
static void put_parquet_page(struct ps_buffer *out, struct ps_span in, int codec)
{
    if (codec == PS_PARQUET_SNAPPY)
        put_snappy(out, in, false);
    else if (codec == PS_PARQUET_GZIP)
        put_deflated(out, in, in.size % 2);
    else if (codec == PS_PARQUET_ZSTD)
        put_zstd(out, in, 0);
    else if (codec == PS_PARQUET_LZ4 || codec == PS_PARQUET_LZ4_RAW)
        put_lz4(out, in, codec == PS_PARQUET_LZ4);
    else
        put_span(out, in);
}

static void put_parquet(struct ps_buffer *out, struct ps_span in, unsigned unused)
{
    fuzz_put_parquet(out, in, put_parquet_page);
}

static void put_protobuf(struct ps_buffer *out, struct ps_span in, unsigned unused)
{
    fuzz_put_protobuf(out, in);
}

/* Each line is a message, and gets the frame of TFRecord, or else the size that RecordIO has. */
static void put_records(struct ps_buffer *out, struct ps_span in, unsigned has_checksums)
{
    while (in.size > 0) {
        struct ps_buffer record = {0};
        ps_buffer_extend(&record, 0);
        fuzz_put_protobuf(&record, fuzz_cut(&in, "\n"));
        (has_checksums ? ps_put_u64 : ps_put_u32)(out, record.size);
        if (has_checksums)
            ps_put_u32(out, ps_crc32c_masked((struct ps_span){out->data + out->size - 8, 8}));
        put_span(out, ps_buffer_span(&record));
        if (has_checksums)
            ps_put_u32(out, ps_crc32c_masked(ps_buffer_span(&record)));
        ps_buffer_free(&record);
    }
}

/* Around stored bytes. The chunk claims two records. */
static void put_go_chunk(struct ps_buffer *out, struct ps_span in, unsigned codec)
{
    const uint32_t head[] = {0x01020304, (uint32_t)crc32(0, in.data, (uInt)in.size), codec,
                             (uint32_t)in.size, 2};
    ps_put_bytes(out, head, sizeof head);
    put_span(out, in);
}

static void put_python_chunk(struct ps_buffer *out, struct ps_span in, unsigned codec)
{
    const uint32_t head[] = {0x01020304, 2, ps_crc32c(in), codec + 1, (uint32_t)in.size};
    ps_put_bytes(out, head, sizeof head);
    put_span(out, in);
}

/* The product of the numbers in a header is the size of its array, but for texts of UCS-4. */
static size_t measure_array(struct ps_span header)
{
    size_t size = memchr(header.data, 'U', header.size) ? 4 : 1, number = 0;
    bool is_in_number = false;
    for (size_t i = 0; i < header.size; i++) {
        bool is_digit = header.data[i] >= '0' && header.data[i] <= '9';
        size *= is_in_number && !is_digit ? number : 1;
        number = is_digit ? number * 10 + (header.data[i] - '0') : 0;
        is_in_number = is_digit;
    }
    return size % FILLED_SIZE_MAX;
}

/* Both take a line for the header, and repeat the rest as the data. */
static void put_npy(struct ps_buffer *out, struct ps_span in, unsigned version)
{
    struct ps_span header = fuzz_cut(&in, "\n");
    size_t width = version > 1 ? 4 : 2;
    ps_put_bytes(out, (uint8_t[]){0x93, 'N', 'U', 'M', 'P', 'Y', (uint8_t)version, 0}, 8);
    ps_store_integer(ps_buffer_extend(out, width), header.size + 1, width);
    put_span(out, header);
    ps_put_u8(out, '\n');
    fill(out, in, measure_array(header));
}

static void put_safetensors(struct ps_buffer *out, struct ps_span in, unsigned data_size)
{
    struct ps_span header = fuzz_cut(&in, "\n");
    ps_put_u64(out, header.size);
    put_span(out, header);
    fill(out, in, data_size);
}

/* Each line is a chunk's type and its data. That of IDAT is repeated, and deflated. */
static void put_png(struct ps_buffer *out, struct ps_span in, unsigned pixels_size)
{
    put_span(out, ps_text_span("\x89PNG\r\n\x1a\n"));
    while (in.size > 0) {
        struct ps_cursor line = {fuzz_cut(&in, "\n")};
        uint32_t type = ps_get_u32(&line);
        size_t start = out->size;
        ps_put_u64(out, (uint64_t)type << 32);
        struct ps_buffer pixels = {0};
        fill(&pixels, line.rest, pixels_size);
        if (type == PS_TAG('I', 'D', 'A', 'T'))
            put_deflated(out, ps_buffer_span(&pixels), false);
        else
            put_span(out, line.rest);
        ps_buffer_free(&pixels);
        uInt size = (uInt)(out->size - start - 4);
        ps_store_integer(out->data + start, __builtin_bswap32(size - 4), 4);
        ps_put_u32(out, __builtin_bswap32((uint32_t)crc32(0, out->data + start + 4, size)));
    }
}

static la_ssize_t take_archive(struct archive *archive, void *out, const void *bytes, size_t size)
{
    ps_put_bytes(out, bytes, size);
    return (la_ssize_t)size;
}

/* A name that the format refuses is left out. */
static void put_archive(struct ps_buffer *out, struct files *files, bool is_zip)
{
    struct archive *archive = archive_write_new();
    (is_zip ? archive_write_set_format_zip : archive_write_set_format_gnutar)(archive);
    archive_write_set_bytes_per_block(archive, 0);
    archive_write_open(archive, out, NULL, take_archive, NULL);
    for (size_t i = 0; i < files->count; i++) {
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, *files->names[i] ? files->names[i] : "_");
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, (la_int64_t)files->contents[i].size);
        if (archive_write_header(archive, entry) >= ARCHIVE_WARN)
            archive_write_data(archive, files->contents[i].data, files->contents[i].size);
        archive_entry_free(entry);
        ps_buffer_free(&files->contents[i]);
    }
    archive_write_free(archive);
    files->count = 0;
}

static void wrap(struct ps_buffer *out, struct ps_span in, const char *word, struct files *files)
{
    static const struct {
        const char *word;
        void (*put)(struct ps_buffer *out, struct ps_span in, unsigned setting);
        unsigned setting;
    } wrappers[] = {
        {"zlib", put_deflated, false},
        {"gzip", put_deflated, true},
        {"zstd", put_zstd},
        {"snappy", put_snappy, false},
        {"frames", put_snappy, true},
        {"parquet", put_parquet},
        {"protobuf", put_protobuf},
        {"tfrecord", put_records, true},
        {"records", put_records, false},
        {"go", put_go_chunk, PLAIN},
        {"go-snappy", put_go_chunk, SNAPPY},
        {"go-gzip", put_go_chunk, GZIP},
        {"python", put_python_chunk, PLAIN},
        {"python-snappy", put_python_chunk, SNAPPY},
        {"python-gzip", put_python_chunk, GZIP},
        {"npy", put_npy, 1},
        {"npy2", put_npy, 2},
        {"safetensors", put_safetensors, 1024},
        {"png", put_png, 1024},
    };
    for (size_t i = 0; i < PS_COUNT_OF(wrappers); i++) {
        if (strcmp(word, wrappers[i].word) == 0) {
            wrappers[i].put(out, in, wrappers[i].setting);
            return;
        }
    }
    uint64_t size;
    if (strcmp(word, "tar") == 0 || strcmp(word, "zip") == 0)
        put_archive(out, files, *word == 'z');
    else
        fill(out, in, ps_text_to_u64(word, &size) ? size % FILLED_SIZE_MAX : in.size);
}

static void add_file(struct files *files, struct ps_span part, struct ps_arena *arena)
{
    struct ps_span words = fuzz_cut(&part, "\n");
    const char *name = fuzz_cut_text(&words, " ", arena);
    struct ps_buffer contents = {0};
    put_span(&contents, part);
    for (size_t i = 0; i < WRAPPERS_MAX && words.size > 0 && contents.size < 1 << 16; i++) {
        struct ps_buffer wrapped = {0};
        ps_buffer_extend(&wrapped, 0);
        wrap(&wrapped, ps_buffer_span(&contents), fuzz_cut_text(&words, " ", arena), files);
        ps_buffer_free(&contents);
        contents = wrapped;
    }
    files->names[files->count] = name;
    files->contents[files->count++] = contents;
}

struct ps_texts fuzz_write_files(struct ps_span input, struct ps_arena *arena)
{
    struct files files = {0};
    struct ps_texts paths = {0};
    struct ps_error err;
    do
        add_file(&files, fuzz_cut(&input, FUZZ_BREAK), arena);
    while (input.size > 0 && files.count < FILES_MAX);
    for (size_t i = 0; i < files.count; i++) {
        const char *path =
            fuzz_write_file(files.names[i], ps_buffer_span(&files.contents[i]), arena);
        fuzz_must(ps_texts_add(&paths, arena, path, &err), &err);
        ps_buffer_free(&files.contents[i]);
    }
    return paths;
}
