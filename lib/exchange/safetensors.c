#include "exchange/safetensors.h"

#include "base/text.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_SIZE_MAX = 100000000, NAMED_MAX = 6 };

struct reader {
    const struct ps_file *file;
    json_t *header;
    uint64_t data_offset, data_size;
    size_t problem_count;
    struct ps_error problems;
};

static float from_half(uint64_t bits)
{
    int exponent = (int)(bits >> 10 & 31), mantissa = (int)(bits & 1023);
    float size = exponent == 31 ? INFINITY
                 : exponent     ? ldexpf((float)(mantissa + 1024), exponent - 25)
                                : ldexpf((float)mantissa, -24);
    return bits >> 15 ? -size : size;
}

static float from_float(uint64_t bits)
{
    return (float)ps_dtype_read(PS_F32, &(uint32_t){(uint32_t)bits}, 0);
}

static float from_brain_float(uint64_t bits)
{
    return from_float(bits << 16);
}

static float from_double(uint64_t bits)
{
    return (float)ps_dtype_read(PS_F64, &bits, 0);
}

static const struct type {
    const char *name;
    size_t size;
    float (*convert)(uint64_t bits);
} types[] = {
    {"F32", 4, from_float},
    {"F16", 2, from_half},
    {"BF16", 2, from_brain_float},
    {"F64", 8, from_double},
};

static int read_header(struct reader *r, struct ps_error *err)
{
    const char *name = r->file->name;
    uint64_t file_size = (uint64_t)ps_file_size(r->file);
    uint8_t start[9] = {0};
    if (ps_file_read_at(r->file, start, PS_MIN(file_size, sizeof start), 0, err) < 0)
        return -1;
    uint64_t size = ps_load_integer(start, 8);
    if (start[8] != '{' || size > HEADER_SIZE_MAX)
        return ps_fail(err, "%s is not a safetensors file%s", name,
                       memcmp(start, "PK", 2) == 0
                           ? "; convert a .pt file with safetensors.torch.save_file"
                           : "");
    if (8 + size > file_size)
        return ps_fail(err, "%s is truncated within its header", name);
    r->data_offset = 8 + size;
    r->data_size = file_size - r->data_offset;
    char *text = ps_allocate(size, 1, err);
    int result = text ? ps_file_read_at(r->file, text, size, 8, err) : -1;
    json_error_t why;
    if (result == 0 && !(r->header = json_loadb(text, size, JSON_REJECT_DUPLICATES, &why)))
        result = ps_fail(err, "%s has a damaged header: %s", name, why.text);
    free(text);
    return result;
}

/* Returns where to describe it; only the first few are. */
static struct ps_error *add_problem(struct reader *r, struct ps_error *spare)
{
    *spare = (struct ps_error){0};
    struct ps_error *text = r->problem_count < NAMED_MAX ? &r->problems : spare;
    ps_error_append(text, "%s", r->problem_count++ ? "; " : "");
    return text;
}

/* Our [positions..., inputs, outputs] is PyTorch's [outputs, inputs, positions...]. A dense layer
 * after an image has that flattened to two axes. */
static struct ps_shape torch_shape(const struct ps_shape *ours, size_t rank)
{
    if (ours->rank < 2)
        return *ours;
    size_t outputs = ps_shape_channels(ours);
    if (rank == 2)
        return (struct ps_shape){2, {outputs, ps_shape_count(ours) / outputs}};
    struct ps_shape shape = {ours->rank, {outputs, ours->sizes[ours->rank - 2]}};
    memcpy(&shape.sizes[2], ours->sizes, (ours->rank - 2) * sizeof *ours->sizes);
    return shape;
}

static void transpose(float *out, const uint8_t *bytes, const struct type *type,
                      const struct ps_shape *ours)
{
    size_t outputs = ps_shape_channels(ours),
           inputs = ours->rank > 1 ? ours->sizes[ours->rank - 2] : 1;
    size_t positions = ps_shape_count(ours) / outputs / inputs;
    for (size_t o = 0; o < outputs; o++)
        for (size_t i = 0; i < inputs; i++)
            for (size_t p = 0; p < positions; p++, bytes += type->size)
                out[(p * inputs + i) * outputs + o] =
                    type->convert(ps_load_integer(bytes, type->size));
}

static int read_values(struct reader *r, const struct ps_tensor *tensor, const struct type *type,
                       json_int_t first, json_int_t end, float *weights, struct ps_error *err)
{
    size_t count = ps_shape_count(&tensor->shape);
    if (first < 0 || end < first || (uint64_t)(end - first) != count * type->size)
        return ps_fail(err, "%s is damaged: the offsets of %s disagree with its shape",
                       r->file->name, tensor->name);
    if ((uint64_t)end > r->data_size)
        return ps_fail(err, "%s is truncated: it ends before %s does", r->file->name, tensor->name);
    uint8_t *bytes = ps_allocate(count, type->size, err);
    int result = bytes ? ps_file_read_at(r->file, bytes, count * type->size,
                                         r->data_offset + (uint64_t)first, err)
                       : -1;
    if (result == 0)
        transpose(weights + tensor->offset, bytes, type, &tensor->shape);
    free(bytes);
    if (result == 0 && !ps_floats_are_finite(weights + tensor->offset, count))
        return ps_fail(err, "%s: %s holds an infinity or a NaN", r->file->name, tensor->name);
    return result;
}

static int read_tensor(struct reader *r, const struct ps_tensor *tensor, json_t *entry,
                       float *weights, struct ps_error *err)
{
    const char *dtype;
    json_t *sizes;
    json_int_t first, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &sizes, "data_offsets",
                    &first, &end) < 0 ||
        !json_is_array(sizes))
        return ps_fail(err, "%s is damaged: the entry for %s makes no sense", r->file->name,
                       tensor->name);
    struct ps_shape found = {.rank = PS_MIN(json_array_size(sizes), PS_RANK_MAX)};
    for (size_t i = 0; i < found.rank; i++)
        found.sizes[i] = (size_t)json_integer_value(json_array_get(sizes, i));
    struct ps_shape wanted = torch_shape(&tensor->shape, json_array_size(sizes));
    struct ps_error spare;
    if (!ps_shape_equal(&found, &wanted)) {
        ps_error_append(add_problem(r, &spare), "%s is %s where the model has %s", tensor->name,
                        ps_shape_text(&found).text, ps_shape_text(&wanted).text);
        return 0;
    }
    for (size_t i = 0; i < PS_COUNT_OF(types); i++)
        if (strcmp(types[i].name, dtype) == 0)
            return read_values(r, tensor, &types[i], first, end, weights, err);
    return ps_fail(err, "%s: %s is %.16s, not F32, F16, BF16 or F64", r->file->name, tensor->name,
                   dtype);
}

/* DistributedDataParallel and torch.compile put a prefix on every name. */
static const char *find_prefix(const struct reader *r, const char *name)
{
    static const char *const prefixes[] = {"", "module.", "_orig_mod."};
    for (size_t i = 0; i < PS_COUNT_OF(prefixes); i++) {
        char key[512];
        snprintf(key, sizeof key, "%s%s", prefixes[i], name);
        if (json_object_get(r->header, key))
            return prefixes[i];
    }
    return "";
}

static int read_tensors(struct reader *r, const struct ps_layout *layout, float *weights,
                        struct ps_error *err)
{
    const char *prefix = find_prefix(r, layout->tensors[0].name);
    struct ps_error spare;
    for (size_t i = 0; i < layout->tensor_count; i++) {
        char key[512];
        snprintf(key, sizeof key, "%s%s", prefix, layout->tensors[i].name);
        json_t *entry = json_object_get(r->header, key);
        if (!entry)
            ps_error_append(add_problem(r, &spare), "%s is missing", key);
        else if (read_tensor(r, &layout->tensors[i], entry, weights, err) < 0)
            return -1;
        json_object_del(r->header, key);
    }
    for (void *at = json_object_iter(r->header); at; at = json_object_iter_next(r->header, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, "__metadata__") != 0 && !ps_text_ends_with(key, ".num_batches_tracked"))
            ps_error_append(add_problem(r, &spare), "%.100s is not in the model", key);
    }
    if (r->problem_count > NAMED_MAX)
        ps_error_append(&r->problems, "; and %zu more", r->problem_count - NAMED_MAX);
    if (r->problem_count > 0)
        return ps_fail(err, "%s does not fit the model: %s", r->file->name, r->problems.text);
    return 0;
}

int ps_safetensors_read(const struct ps_file *file, const struct ps_layout *layout, float *weights,
                        struct ps_error *err)
{
    struct reader r = {.file = file};
    int result = read_header(&r, err) < 0 ? -1 : read_tensors(&r, layout, weights, err);
    json_decref(r.header);
    return result;
}
