#include "convert/safetensors.h"

#include "base/json_parse.h"

#include <errno.h>
#include <stdlib.h>

#define INPUTS_KEY "pskit.inputs"
#define USAGES_KEY "pskit.usages"

/* The format's own limit is 100 MB, of which jansson would make gigabytes. */
enum { HEADER_SIZE_MAX = 16 << 20, ALIGNMENT = 8 };

static const char *const element_names[PS_ELEMENT_OTHER] = {"F32", "F16", "BF16", "F64", "I64"};

/* An array with too many axes fits no model, so it is listed as PS_ELEMENT_OTHER. */
static bool read_type_and_shape(struct ps_array *array, const char *dtype, const json_t *sizes,
                                uint64_t *size)
{
    array->element = strcmp(dtype, "U64") == 0 ? PS_ELEMENT_I64 : PS_ELEMENT_OTHER;
    for (enum ps_element e = 0; e < PS_ELEMENT_OTHER; e++)
        if (strcmp(dtype, element_names[e]) == 0)
            array->element = e;
    if (json_array_size(sizes) > PS_RANK_MAX)
        array->element = PS_ELEMENT_OTHER;
    array->shape.rank = PS_MIN(json_array_size(sizes), PS_RANK_MAX);
    *size = ps_element_size(array->element);
    for (size_t i = 0; i < array->shape.rank; i++) {
        const json_t *item = json_array_get(sizes, i);
        array->shape.sizes[i] = (size_t)json_integer_value(item);
        if (!json_is_integer(item) || json_integer_value(item) < 0 ||
            __builtin_mul_overflow(*size, array->shape.sizes[i], size))
            return false;
    }
    return json_is_array(sizes);
}

/* On entry, array->offset is where the file's data section starts. */
static int read_entry(struct ps_array *array, json_t *entry, struct ps_error *err)
{
    const char *dtype, *file = array->file->name;
    json_t *sizes;
    json_int_t first, end;
    uint64_t size;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &sizes, "data_offsets",
                    &first, &end) < 0 ||
        !read_type_and_shape(array, dtype, sizes, &size))
        return ps_fail(err, "%s is malformed: %.200s has no valid dtype, shape or data_offsets",
                       file, array->name);
    if (first < 0 || end < first ||
        (array->element != PS_ELEMENT_OTHER && (uint64_t)(end - first) != size))
        return ps_fail(err, "%s is damaged: the offsets of %.200s disagree with its shape", file,
                       array->name);
    if (array->offset + (uint64_t)end > (uint64_t)ps_file_size(array->file))
        return ps_fail(err, "%s is truncated: it ends before %.200s does", file, array->name);
    array->offset += (uint64_t)first;
    return 0;
}

/* Metadata values must be strings, so the list is JSON inside a string. */
static int read_usages(struct ps_arrays *arrays, struct ps_arena *arena, const json_t *header,
                       struct ps_error *err)
{
    const json_t *text = json_object_get(json_object_get(header, "__metadata__"), USAGES_KEY);
    if (!json_is_string(text))
        return 0;
    arrays->usages = ps_arena_print(arena, err, "%s", json_string_value(text));
    return arrays->usages ? 0 : -1;
}

static int read_inputs(struct ps_texts *inputs, struct ps_arena *arena, const json_t *header,
                       const struct ps_file *file, struct ps_error *err)
{
    const json_t *text = json_object_get(json_object_get(header, "__metadata__"), INPUTS_KEY);
    if (!text)
        return 0;
    const char *encoded = json_is_string(text) ? json_string_value(text) : "";
    json_t *list = ps_json_parse(ps_text_span(encoded), 0, NULL);
    int result = 0;
    while (result == 0 && json_is_string(json_array_get(list, inputs->count))) {
        const char *name = ps_arena_print(arena, err, "%s",
                                          json_string_value(json_array_get(list, inputs->count)));
        result = name ? ps_texts_add(inputs, arena, name, err) : -1;
    }
    if (result == 0 && (!json_is_array(list) || inputs->count < json_array_size(list)))
        result =
            ps_fail(err, "%s: its metadata " INPUTS_KEY " is not a JSON list of texts", file->name);
    json_decref(list);
    return result;
}

int ps_safetensors_list(struct ps_arrays *arrays, struct ps_arena *arena,
                        const struct ps_file *file, struct ps_error *err)
{
    uint8_t start[8];
    if (ps_file_read_at(file, start, sizeof start, 0, err) < 0)
        return -1;
    uint64_t size = ps_load_integer(start, sizeof start);
    if (size > HEADER_SIZE_MAX)
        return ps_fail(err, "%s has a header over the limit of %d bytes", file->name,
                       HEADER_SIZE_MAX);
    if (sizeof start + size > (uint64_t)ps_file_size(file))
        return ps_fail(err, "%s is truncated within its header", file->name);
    char *text = ps_arena_allocate(arena, size, 1, err);
    if (!text || ps_file_read_at(file, text, size, sizeof start, err) < 0)
        return -1;
    json_error_t why;
    json_t *header =
        ps_json_parse((struct ps_span){(const uint8_t *)text, size}, JSON_REJECT_DUPLICATES, &why);
    if (!header)
        return ps_fail(err, "%s has a damaged header: %s", file->name, why.text);
    int result = read_inputs(&arrays->inputs, arena, header, file, err);
    if (result == 0)
        result = read_usages(arrays, arena, header, err);
    for (void *at = json_object_iter(header); result == 0 && at;
         at = json_object_iter_next(header, at)) {
        const char *key = json_object_iter_key(at);
        if (strcmp(key, "__metadata__") == 0)
            continue;
        struct ps_array array = {ps_arena_copy(arena, key, strlen(key), err), .file = file,
                                 .offset = sizeof start + size};
        if (!array.name || read_entry(&array, json_object_iter_value(at), err) < 0 ||
            ps_arrays_add(arrays, arena, array, err) < 0)
            result = -1;
    }
    json_decref(header);
    return result;
}

static int add_entry(json_t *header, const struct ps_array *array, uint64_t offset,
                     struct ps_error *err)
{
    uint64_t end = offset + ps_array_size(array);
    json_t *sizes = json_array();
    for (size_t i = 0; i < array->shape.rank; i++)
        json_array_append_new(sizes, json_integer((json_int_t)array->shape.sizes[i]));
    bool has_sizes = json_array_size(sizes) == array->shape.rank;
    json_t *entry = json_pack("{s:s, s:o, s:[II]}", "dtype", element_names[array->element], "shape",
                              sizes, "data_offsets", (json_int_t)offset, (json_int_t)end);
    bool is_set = json_object_set_new(header, array->name, entry) == 0;
    if (!has_sizes || (!is_set && errno == ENOMEM))
        return ps_fail(err, "out of memory");
    if (!is_set || strcmp(array->name, "__metadata__") == 0)
        return ps_fail(err, "%s cannot be a name in safetensors; give it another with --rename",
                       array->name);
    return 0;
}

/* One input has no order. A name that is not UTF-8 is left out, as JSON cannot hold it. */
static int add_metadata(json_t *header, const char *key, const char *text, struct ps_error *err)
{
    if (!json_object_get(header, "__metadata__"))
        json_object_set_new(header, "__metadata__", json_object());
    if (json_object_set_new(json_object_get(header, "__metadata__"), key, json_string(text)) < 0)
        return ps_fail(err, "out of memory");
    return 0;
}

static int add_inputs(json_t *header, const struct ps_texts *inputs, struct ps_error *err)
{
    if (inputs->count < 2)
        return 0;
    errno = 0;
    json_t *list = json_array();
    for (size_t i = 0; i < inputs->count; i++)
        json_array_append_new(list, json_string(inputs->items[i]));
    char *text = errno == ENOMEM ? NULL : json_dumps(list, JSON_COMPACT);
    int result = text ? add_metadata(header, INPUTS_KEY, text, err) : ps_fail(err, "out of memory");
    free(text);
    json_decref(list);
    return result;
}

static int write_header(const struct ps_file *out, const json_t *header, struct ps_error *err)
{
    size_t size = json_dumpb(header, NULL, 0, JSON_COMPACT), padded = ps_round_up(size, ALIGNMENT);
    uint8_t *bytes = ps_allocate(8 + padded, 1, err);
    if (!bytes)
        return -1;
    ps_store_integer(bytes, padded, 8);
    memset(bytes + 8, ' ', padded);
    int result = size > 0 && json_dumpb(header, (char *)bytes + 8, size, JSON_COMPACT) == size
                     ? ps_file_write(out, bytes, 8 + padded, err)
                     : ps_fail(err, "out of memory");
    free(bytes);
    return result;
}

static int write_bytes(void *file, const void *bytes, size_t size, struct ps_error *err)
{
    return ps_file_write(file, bytes, size, err);
}

int ps_safetensors_write(const struct ps_file *out, const struct ps_arrays *arrays,
                         struct ps_array_source source, struct ps_error *err)
{
    json_t *header = json_object();
    uint64_t offset = 0;
    int result = add_inputs(header, &arrays->inputs, err);
    if (result == 0 && arrays->usages && *arrays->usages)
        result = add_metadata(header, USAGES_KEY, arrays->usages, err);
    for (size_t i = 0; result == 0 && i < arrays->count; i++) {
        result = add_entry(header, &arrays->items[i], offset, err);
        offset += ps_array_size(&arrays->items[i]);
    }
    if (result == 0)
        result = write_header(out, header, err);
    json_decref(header);
    struct ps_file file = *out;
    for (size_t i = 0; result == 0 && i < arrays->count; i++)
        result =
            source.write_array(source.context, i, (struct ps_byte_sink){&file, write_bytes}, err);
    return result;
}
