/* Reads and writes model weights as NumPy's .npz, for ps-ckpt. It lives in the importer's module
 * because it needs libarchive. */
#include "convert/npz.h"

#include "base/text.h"
#include "import/parse/number.h"
#include "import/readers/npy_format.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <stdio.h>
#include <unistd.h>

/* Deflate reaches 1032 to 1, on zeros. */
enum { BLOCK_SIZE = 1 << 16, UNPACK_RATIO_MAX = 1100, NPY_ALIGNMENT = 64 };

/* libarchive passes names through the locale's character set. */
static locale_t enter_utf8(void)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    return utf8 ? uselocale(utf8) : NULL;
}

static void leave_utf8(locale_t before)
{
    if (before)
        freelocale(uselocale(before));
}

static const char *cause_of(struct archive *archive)
{
    return archive_error_string(archive) ? archive_error_string(archive) : "it is damaged";
}

struct reader {
    struct archive *archive;
    const struct ps_file *file, *scratch;
    uint64_t unpacked_left;
    struct ps_error *err;
};

/* Reads less than `size` only at the member's end. */
static ssize_t read_block(struct reader *r, uint8_t *block, size_t size)
{
    ssize_t got = archive_read_data(r->archive, block, size);
    return got < 0 ? ps_fail(r->err, "%s", cause_of(r->archive)) : got;
}

static enum ps_element element_of(const struct ps_npy *npy)
{
    static const enum ps_element floats[] = {
        [2] = PS_ELEMENT_F16, [4] = PS_ELEMENT_F32, [8] = PS_ELEMENT_F64};
    if (npy->kind == 'f')
        return floats[npy->width];
    return !npy->is_text && !npy->time && npy->width == 8 ? PS_ELEMENT_I64 : PS_ELEMENT_OTHER;
}

static uint64_t end_of(const struct ps_file *scratch)
{
    return (uint64_t)lseek(scratch->descriptor, 0, SEEK_END);
}

/* The block starts with `held` bytes of the values. */
static int unpack_values(struct reader *r, const struct ps_array *array, bool is_big_endian,
                         uint8_t block[BLOCK_SIZE], size_t held)
{
    for (uint64_t left = ps_array_size(array);; held = 0) {
        ssize_t got = read_block(r, block + held, BLOCK_SIZE - held);
        if (got < 0)
            return -1;
        held += (size_t)got;
        if (held > left || (held == 0 && left > 0))
            return ps_fail(r->err, "it is truncated or damaged");
        if (held == 0)
            return 0;
        if (is_big_endian)
            ps_number_swap_bytes(block, held, ps_element_size(array->element));
        if (ps_file_write(r->scratch, block, held, r->err) < 0)
            return -1;
        left -= held;
    }
}

/* numpy.savez keeps a transposed array in Fortran's order. */
static int order_by_rows(struct reader *r, struct ps_array *array)
{
    size_t sizes[3] = {1, 1, 1}, count = 0;
    for (size_t i = array->shape.rank; i-- > 0;) {
        if (array->shape.sizes[i] > 1 && count == PS_COUNT_OF(sizes))
            return ps_fail(r->err, "it is in Fortran's order; save numpy.ascontiguousarray of it");
        if (array->shape.sizes[i] > 1)
            sizes[count++] = array->shape.sizes[i];
    }
    uint64_t offset = end_of(r->scratch);
    if (ps_array_transpose(array, sizes, r->scratch, offset, r->err) < 0)
        return -1;
    array->element = PS_ELEMENT_F32;
    array->offset = offset;
    return 0;
}

static int unpack(struct reader *r, struct ps_array *array, uint64_t size)
{
    uint8_t block[BLOCK_SIZE];
    struct ps_npy npy;
    if (size > r->unpacked_left)
        return ps_fail(r->err, "the file unpacks to over %d times its size, which is the limit",
                       UNPACK_RATIO_MAX);
    r->unpacked_left -= size;
    ssize_t got = read_block(r, block, PS_NPY_HEAD_SIZE);
    if (got < 0 || ps_npy_parse(&npy, (struct ps_span){block, (size_t)got}, size, r->err) < 0)
        return -1;
    array->element = element_of(&npy);
    array->shape = npy.shape;
    array->offset = end_of(r->scratch);
    if (array->element == PS_ELEMENT_OTHER)
        return 0;
    size_t held = (size_t)got - npy.header_size;
    memmove(block, block + npy.header_size, held);
    if (unpack_values(r, array, npy.is_big_endian, block, held) < 0)
        return -1;
    bool needs_transpose = npy.is_column_major && npy.kind == 'f' && ps_array_size(array) > 0;
    return needs_transpose ? order_by_rows(r, array) : 0;
}

static int list_members(struct reader *r, struct ps_arrays *arrays, struct ps_arena *arena)
{
    const char *file = r->file->name;
    int status = archive_read_support_format_zip_seekable(r->archive);
    if (status == ARCHIVE_OK && lseek(r->file->descriptor, 0, SEEK_SET) == 0)
        status = archive_read_open_fd(r->archive, r->file->descriptor, BLOCK_SIZE);
    while (status == ARCHIVE_OK) {
        struct archive_entry *entry;
        status = archive_read_next_header(r->archive, &entry);
        if (status != ARCHIVE_OK)
            break;
        const char *path = archive_entry_pathname(entry);
        if (path && ps_text_ends_with(path, "data.pkl"))
            return ps_fail(r->err,
                           "%s is not a safetensors file, but a pickle; convert a .pt file with "
                           "safetensors.torch.save_file",
                           file);
        if (!path || !ps_text_ends_with(path, ".npy"))
            return ps_fail(r->err, "%s is not an npz file: it holds %.200s", file,
                           path ? path : "?");
        struct ps_array array = {.file = r->scratch};
        array.name = ps_arena_copy(arena, path, strlen(path) - strlen(".npy"), r->err);
        if (!array.name || unpack(r, &array, (uint64_t)archive_entry_size(entry)) < 0 ||
            ps_arrays_add(arrays, arena, array, r->err) < 0)
            return ps_fail_prefix(r->err, "%s: %.200s", file, path);
    }
    if (status != ARCHIVE_EOF)
        return ps_fail(r->err, "%s is truncated or damaged: %s", file, cause_of(r->archive));
    return 0;
}

static int list(struct ps_arrays *arrays, struct ps_arena *arena, const struct ps_file *file,
                const struct ps_file *scratch, struct ps_error *err)
{
    locale_t locale = enter_utf8();
    struct reader r = {.archive = archive_read_new(), .file = file, .scratch = scratch, .err = err};
    r.unpacked_left = (uint64_t)ps_file_size(file) * UNPACK_RATIO_MAX;
    int result = r.archive ? list_members(&r, arrays, arena) : ps_fail(err, "out of memory");
    archive_read_free(r.archive);
    leave_utf8(locale);
    return result;
}

struct writer {
    struct archive *archive;
    const struct ps_file *out;
    bool has_failed; /* nothing more is written, so a partial file cannot pass for complete */
    struct ps_error *err;
};

static ssize_t write_out(struct archive *archive, void *context, const void *bytes, size_t size)
{
    struct writer *w = context;
    if (!w->has_failed)
        w->has_failed = ps_file_write(w->out, bytes, size, w->err) < 0;
    return w->has_failed ? -1 : (ssize_t)size;
}

static int check(const struct writer *w, bool is_done)
{
    if (w->has_failed)
        return -1;
    return is_done ? 0 : ps_fail(w->err, "cannot write %s: %s", w->out->name, cause_of(w->archive));
}

static int write_data(void *context, const void *bytes, size_t size, struct ps_error *err)
{
    const struct writer *w = context;
    return check(w, archive_write_data(w->archive, bytes, size) == (ssize_t)size);
}

static size_t print_head(char head[512], const struct ps_array *array)
{
    static const char *const types[] = {
        [PS_ELEMENT_F32] = "<f4", [PS_ELEMENT_F16] = "<f2", [PS_ELEMENT_I64] = "<i8"};
    struct ps_shape_text shape = ps_shape_to_text(&array->shape);
    int size = snprintf(head, 512,
                        "\x93NUMPY\1...{'descr': '%s', 'fortran_order': False, "
                        "'shape': (%.*s%s), }",
                        types[array->element], (int)strlen(shape.text) - 2, shape.text + 1,
                        array->shape.rank == 1 ? "," : "");
    size_t padded = ps_round_up((size_t)size + 1, NPY_ALIGNMENT);
    memset(head + size, ' ', padded - (size_t)size);
    head[padded - 1] = '\n';
    head[7] = 0; /* the minor version, and then the size of the rest */
    ps_store_integer((uint8_t *)head + 8, padded - 10, 2);
    return padded;
}

static int begin_member(struct writer *w, const struct ps_array *array)
{
    char head[512];
    size_t head_size = print_head(head, array);
    struct ps_arena arena = {0};
    struct archive_entry *entry = archive_entry_new();
    const char *path = ps_arena_print(&arena, w->err, "%s.npy", array->name);
    int result = entry && path ? 0 : ps_fail(w->err, "out of memory");
    if (result == 0) {
        archive_entry_set_pathname(entry, path);
        archive_entry_set_mode(entry, AE_IFREG | 0644);
        archive_entry_set_size(entry, (int64_t)(head_size + ps_array_size(array)));
        result = check(w, archive_write_header(w->archive, entry) == ARCHIVE_OK);
    }
    archive_entry_free(entry);
    ps_arena_free(&arena);
    return result < 0 ? -1 : write_data(w, head, head_size, w->err);
}

static int pack(const struct ps_file *out, const struct ps_arrays *arrays,
                struct ps_array_source source, struct ps_error *err)
{
    struct writer w = {archive_write_new(), out, .err = err};
    if (!w.archive)
        return ps_fail(err, "out of memory");
    locale_t locale = enter_utf8();
    int result =
        check(&w, archive_write_set_format_zip(w.archive) == ARCHIVE_OK &&
                      archive_write_zip_set_compression_store(w.archive) == ARCHIVE_OK &&
                      archive_write_set_bytes_in_last_block(w.archive, 1) == ARCHIVE_OK &&
                      archive_write_open(w.archive, &w, NULL, write_out, NULL) == ARCHIVE_OK);
    for (size_t i = 0; result == 0 && i < arrays->count; i++)
        result =
            begin_member(&w, &arrays->items[i]) < 0
                ? -1
                : source.write_array(source.context, i, (struct ps_byte_sink){&w, write_data}, err);
    result = result < 0 ? -1 : check(&w, archive_write_close(w.archive) == ARCHIVE_OK);
    w.has_failed = true;
    archive_write_free(w.archive);
    leave_utf8(locale);
    return result;
}

const struct ps_npz ps_npz = {list, pack};
