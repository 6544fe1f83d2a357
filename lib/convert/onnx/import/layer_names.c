/* Names the imported layers after PyTorch's modules, so that --init-except, `freeze` and a later
 * export use the names that the user knows. Names from the file are untrusted, and are cleaned
 * before they go into the model text. */
#include "convert/onnx/import/importer.h"

#include "convert/torch_layout.h"

#include <stdio.h>

enum { NAME_SIZE_MAX = 200 };

char *ps_onnx_clean_name(struct ps_onnx_importer *im, struct ps_span name)
{
    char clean[NAME_SIZE_MAX];
    size_t size = 0;
    for (size_t i = 0; i < PS_MIN(name.size, sizeof clean); i++) {
        uint8_t byte = name.data[i];
        bool is_plain = (byte >= '0' && byte <= '9') || ((byte | 32) >= 'a' && (byte | 32) <= 'z');
        if (byte != '.')
            clean[size++] = (char)(is_plain ? byte : '_');
        else if (size > 0 && clean[size - 1] != '.')
            clean[size++] = '.';
    }
    if (size > 0 && clean[size - 1] == '.')
        size--;
    return ps_arena_copy(im->arena, clean, size, im->err);
}

/* The layer's part of a name such as `fc.weight`, or nothing. */
static struct ps_span strip_suffix(const struct ps_onnx_value *tensor, const char *suffix)
{
    if (!tensor || !ps_onnx_ends_with(tensor->name, suffix))
        return (struct ps_span){0};
    return (struct ps_span){tensor->name.data, tensor->name.size - strlen(suffix)};
}

/* The TorchScript exporter calls a node of layer1.0.conv1 `/layer1/layer1.0/conv1/Conv`. */
static struct ps_span join_path(struct ps_span path, uint8_t *buffer)
{
    struct ps_span last = {0};
    size_t size = 0;
    if (path.size == 0 || path.size > NAME_SIZE_MAX || path.data[0] != '/')
        return last;
    const uint8_t *at = path.data + 1, *end = path.data + path.size;
    for (const uint8_t *slash = at; slash < end; slash++) {
        if (*slash != '/')
            continue;
        struct ps_span part = {at, (size_t)(slash - at)};
        bool repeats = last.size > 0 && part.size > last.size && at[last.size] == '.' &&
                       memcmp(at, last.data, last.size) == 0;
        size_t skipped = repeats ? last.size + 1 : 0;
        buffer[size++] = '.';
        memcpy(buffer + size, at + skipped, part.size - skipped);
        size += part.size - skipped;
        last = part;
        at = slash + 1;
    }
    return (struct ps_span){buffer, size};
}

/* The dynamo exporter lists `['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'conv2d']`. */
static struct ps_span find_scope(struct ps_span scopes)
{
    const uint8_t *quotes[4];
    for (size_t i = 0; i < PS_COUNT_OF(quotes); i++) {
        quotes[i] = scopes.size > 0 ? memrchr(scopes.data, '\'', scopes.size) : NULL;
        if (!quotes[i])
            return (struct ps_span){0};
        scopes.size = (size_t)(quotes[i] - scopes.data);
    }
    return (struct ps_span){quotes[3] + 1, (size_t)(quotes[2] - quotes[3] - 1)};
}

/* Leaves the step without a label if the name is empty or taken. */
static int try_label(struct ps_onnx_importer *im, struct ps_onnx_step *step, struct ps_span name)
{
    const char *label = ps_onnx_clean_name(im, name);
    if (!label)
        return -1;
    size_t p = PS_TORCH_PREFIX_COUNT - 1;
    while (strncmp(label, ps_torch_prefixes[p], strlen(ps_torch_prefixes[p])) != 0)
        p--;
    label += strlen(ps_torch_prefixes[p]);
    if (!*label || ps_dictionary_find(&im->labels, ps_text_span(label)) >= 0)
        return 0;
    step->label = label;
    return ps_dictionary_add(&im->labels, ps_text_span(label), im->err) < 0 ? -1 : 0;
}

int ps_onnx_label(struct ps_onnx_importer *im, struct ps_onnx_step *step)
{
    uint8_t buffer[NAME_SIZE_MAX];
    const struct ps_span names[] = {strip_suffix(step->weights[0], ".weight"),
                                    strip_suffix(step->weights[1], ".bias"),
                                    join_path(im->node.name, buffer), find_scope(im->node.scopes)};
    /* A constant is not a layer of PyTorch's, and must not take the name of the enclosing
     * module. */
    for (size_t i = 0; i < PS_COUNT_OF(names) && !step->label && !step->is_frozen; i++)
        if (try_label(im, step, names[i]) < 0)
            return -1;
    while (!step->label) {
        char spare[64];
        snprintf(spare, sizeof spare, "%s%zu", step->is_frozen ? "constant" : step->function,
                 ++im->spare_label_count);
        if (try_label(im, step, ps_text_span(spare)) < 0)
            return -1;
    }
    return 0;
}
