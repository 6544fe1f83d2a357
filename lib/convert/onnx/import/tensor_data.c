#include "convert/onnx/import/tensor_data.h"

#include "base/text.h"
#include "convert/named_array.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { LOCATION_SIZE_MAX = 1024, BLOCK_SIZE = 1 << 15 };

static const struct type {
    size_t size;
    uint64_t field; /* the TensorProto field that lists the values, unless they are raw */
} types[] = {
    [PS_ONNX_FLOAT] = {4, FLOAT_DATA},   [PS_ONNX_UINT8] = {1, INT32_DATA},
    [PS_ONNX_INT32] = {4, INT32_DATA},   [PS_ONNX_INT64] = {8, INT64_DATA},
    [PS_ONNX_BOOL] = {1, INT32_DATA},    [PS_ONNX_FLOAT16] = {2, INT32_DATA},
    [PS_ONNX_DOUBLE] = {8, DOUBLE_DATA}, [PS_ONNX_BFLOAT16] = {2, INT32_DATA},
};

bool ps_onnx_tensor_is_readable(const struct ps_onnx_tensor_proto *tensor)
{
    return (uint64_t)tensor->element < PS_COUNT_OF(types) && types[tensor->element].size > 0;
}

static double convert(int64_t element, uint64_t bits)
{
    switch (element) {
    case PS_ONNX_FLOAT:
        return ps_dtype_read(PS_F32, &(uint32_t){(uint32_t)bits}, 0);
    case PS_ONNX_BFLOAT16:
        return ps_dtype_read(PS_F32, &(uint32_t){(uint32_t)bits << 16}, 0);
    case PS_ONNX_FLOAT16:
        return ps_float_from_fp16(bits & 0xffff);
    case PS_ONNX_DOUBLE:
        return ps_dtype_read(PS_F64, &bits, 0);
    case PS_ONNX_INT32:
        return (int32_t)bits;
    default:
        return (double)(int64_t)bits;
    }
}

static size_t raw_size(const struct ps_onnx_tensor_proto *tensor)
{
    return ps_shape_count(&tensor->shape) * types[tensor->element].size;
}

static int fail_size(const struct ps_onnx_tensor_proto *tensor, struct ps_error *err)
{
    return ps_fail(err, "it is malformed: the values of `%s` disagree with its shape, %s",
                   ps_onnx_show(tensor->name).text, ps_shape_to_text(&tensor->shape).text);
}

/* Opens one path component at a time, so that neither `..` nor a link leads out of the folder. */
static int open_within(const char *folder, struct ps_span location, struct ps_error *err)
{
    char path[LOCATION_SIZE_MAX + 1] = "", *rest = path;
    if (location.size == 0 || location.size > LOCATION_SIZE_MAX ||
        memchr(location.data, 0, location.size))
        return ps_fail(err, "that is not a valid file name");
    memcpy(path, location.data, location.size);
    int at = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    while (at >= 0 && rest) {
        const char *name = strsep(&rest, "/");
        bool leaves = *name == '\0' || strcmp(name, "..") == 0;
        int next = leaves ? -1 : openat(at, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        int cause = errno;
        close(at);
        if (next < 0 && (leaves || cause == ELOOP))
            return ps_fail(err, "it must be within the model's folder, without `..` or a link");
        at = next;
        errno = cause;
    }
    return at < 0 ? ps_fail_errno(err, "cannot open it") : at;
}

static int find_range(struct ps_onnx_data_files *store, const struct ps_onnx_tensor_proto *tensor,
                      const struct ps_file *file, uint64_t *offset, struct ps_error *err)
{
    int64_t size = ps_file_size(file);
    uint64_t length = raw_size(tensor);
    *offset = 0;
    if (size < 0)
        return ps_fail(err, "it is not a regular file");
    struct ps_file_id id = ps_file_id_of_descriptor(file->descriptor);
    if (ps_file_id_equal(id, store->replaced))
        return ps_fail_usage(err, "it is also the output; write to another file");
    if ((tensor->offset.data && !ps_text_to_u64(ps_onnx_show(tensor->offset).text, offset)) ||
        (tensor->length.data && !ps_text_to_u64(ps_onnx_show(tensor->length).text, &length)) ||
        length != raw_size(tensor))
        return fail_size(tensor, err);
    if (*offset > (uint64_t)size || length > (uint64_t)size - *offset)
        return ps_fail(err, "it is truncated: it ends before `%s` does",
                       ps_onnx_show(tensor->name).text);
    /* One file may have many names, and its size must count once. */
    uint64_t identity[2] = {id.device, id.inode};
    struct ps_span key = {(uint8_t *)identity, sizeof identity};
    if (ps_dictionary_find(&store->files, key) < 0)
        store->size += (uint64_t)size;
    return ps_dictionary_add(&store->files, key, err) < 0 ? -1 : 0;
}

void ps_onnx_scatter_put(struct ps_onnx_scatter *s, double number)
{
    size_t at = s->indices[0] * s->strides[0] + s->indices[1] * s->strides[1] +
                s->indices[2] * s->strides[2];
    if (s->floats)
        s->floats[at] = (float)number;
    else
        s->doubles[at] = number;
    for (size_t i = 3; i-- > 0 && ++s->indices[i] == s->sizes[i];)
        s->indices[i] = 0;
}

static void read_raw(int64_t element, struct ps_span bytes, struct ps_onnx_scatter *out)
{
    size_t size = types[element].size;
    for (size_t at = 0; at < bytes.size; at += size)
        ps_onnx_scatter_put(out, convert(element, ps_load_integer(bytes.data + at, size)));
}

static uint64_t get_listed(struct ps_cursor *packed, uint64_t field)
{
    if (field == FLOAT_DATA)
        return ps_get_u32(packed);
    return field == DOUBLE_DATA ? ps_get_u64(packed) : ps_get_varint(packed);
}

static int read_listed(const struct ps_onnx_tensor_proto *tensor, struct ps_onnx_scatter *out,
                       struct ps_error *err)
{
    uint64_t field = types[tensor->element].field;
    size_t left = ps_shape_count(&tensor->shape);
    struct ps_cursor fields = {tensor->message};
    for (struct ps_protobuf_item item; ps_protobuf_next(&fields, &item);) {
        struct ps_cursor packed = {item.bytes};
        for (; item.number == field && packed.rest.size > 0; left--) {
            uint64_t bits = get_listed(&packed, field);
            if (packed.failed || left == 0)
                return fail_size(tensor, err);
            ps_onnx_scatter_put(out, convert(tensor->element, bits));
        }
    }
    return left == 0 ? 0 : fail_size(tensor, err);
}

/* If `out` is NULL, the external data is only checked. */
static int read_external(struct ps_onnx_data_files *store,
                         const struct ps_onnx_tensor_proto *tensor, struct ps_onnx_scatter *out,
                         struct ps_error *err)
{
    struct ps_onnx_shown name = ps_onnx_show(tensor->location);
    if (!store->folder)
        return ps_fail(err, "its weights are in `%s` beside it, so it cannot come through a pipe",
                       name.text);
    struct ps_file file = {open_within(store->folder, tensor->location, err), "external data"};
    uint64_t offset = 0;
    int result = file.descriptor < 0 ? -1 : find_range(store, tensor, &file, &offset, err);
    uint8_t block[BLOCK_SIZE];
    for (size_t at = 0; out && result == 0 && at < raw_size(tensor); at += sizeof block) {
        struct ps_span part = {block, PS_MIN(raw_size(tensor) - at, sizeof block)};
        result = ps_file_read_at(&file, block, part.size, offset + at, err);
        if (result == 0)
            read_raw(tensor->element, part, out);
    }
    ps_file_close(&file);
    return result < 0 ? ps_fail_prefix(err, "its external data `%s`", name.text) : 0;
}

int ps_onnx_tensor_check(struct ps_onnx_data_files *store,
                         const struct ps_onnx_tensor_proto *tensor, struct ps_error *err)
{
    if (tensor->is_external)
        return read_external(store, tensor, NULL, err);
    bool fits = tensor->raw.data ? tensor->raw.size == raw_size(tensor)
                                 : tensor->message.size >= ps_shape_count(&tensor->shape);
    return fits ? 0 : fail_size(tensor, err);
}

int ps_onnx_tensor_read(struct ps_onnx_data_files *store, const struct ps_onnx_tensor_proto *tensor,
                        struct ps_onnx_scatter *out, struct ps_error *err)
{
    if (tensor->is_external)
        return read_external(store, tensor, out, err);
    if (!tensor->raw.data)
        return read_listed(tensor, out, err);
    read_raw(tensor->element, tensor->raw, out);
    return 0;
}
