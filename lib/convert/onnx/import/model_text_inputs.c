/* Writes the blocks of the model text that feed the graph's inputs from the data.
 *
 * An ONNX file does not say how its inputs were preprocessed, and training may use other data than
 * the import saw. So the text itself inspects the fields, and requires a parameter wherever they
 * are ambiguous. */
#include "convert/onnx/import/model_text.h"

#include <stdio.h>

static bool is_channel_count(size_t size)
{
    return size == 1 || size == 3;
}

struct ps_onnx_input ps_onnx_input_of(struct ps_shape shape, bool is_only)
{
    const size_t *sizes = shape.sizes;
    struct ps_onnx_input input = {.shape = shape, .our_shape = shape};
    input.is_nchw = shape.rank == 3 && (is_channel_count(sizes[0]) || !is_channel_count(sizes[2]));
    if (input.is_nchw)
        input.our_shape = (struct ps_shape){3, {sizes[1], sizes[2], sizes[0]}};
    input.is_image = is_only && shape.rank == 3 && is_channel_count(input.our_shape.sizes[2]);
    return input;
}

struct ps_field ps_onnx_input_field(const struct ps_onnx_input *input,
                                    const struct ps_settings *parameters)
{
    const char *transpose = ps_settings_find(parameters, "transpose");
    bool keeps_order = input->is_nchw && transpose &&
                       (strcmp(transpose, "false") == 0 || strcmp(transpose, "0") == 0);
    if (input->is_image && !keeps_order)
        return (struct ps_field){"image", .dtype = PS_U8, .form = PS_FORM_JPEG};
    return (struct ps_field){input->field ? input->field : "features",
                             .dtype = input->takes_bytes ? PS_U8 : PS_F32,
                             .shape = keeps_order ? input->shape : input->our_shape};
}

/* Whether an array in ONNX's order would also pass for one with its channels last. */
static bool has_ambiguous_layout(const struct ps_onnx_input *input)
{
    if (ps_shape_equal(&input->shape, &input->our_shape))
        return ps_shape_count(&input->shape) > 1;
    return input->is_image && is_channel_count(input->shape.sizes[2]);
}

static void write_parameters(struct ps_buffer *text, const struct ps_onnx_program *program)
{
    const struct ps_onnx_input *first = program->inputs;
    bool has_vectors = false, may_transpose = false;
    for (size_t i = 0; i < program->input_count; i++) {
        has_vectors |= first[i].shape.rank != 3;
        may_transpose |= first[i].shape.rank != 3 || first[i].is_nchw;
    }
    if (first->is_image && first->our_shape.sizes[0] == first->our_shape.sizes[1])
        ps_onnx_print(text, "param size = %zu\n", first->our_shape.sizes[0]);
    else if (first->is_image)
        ps_onnx_print(text, "param size = [%zu, %zu]\n", first->our_shape.sizes[0],
                      first->our_shape.sizes[1]);
    if (first->is_image)
        ps_onnx_print(text, "param augment = false\n"
                            "param centre = 1\n"
                            "param filter = \"bilinear\"\n");
    if (has_vectors && !first->field)
        ps_onnx_print(text, "param fields = if(data_has(\"image\"), \"image\", \"*\")\n"
                            "param exclude = \"\"\n");
    if (has_vectors)
        ps_onnx_print(text, "param fill_missing = false\n");
    if (may_transpose)
        ps_onnx_print(text, "param transpose = false\n");
    ps_onnx_print(text, "param mean = [0]\n"
                        "param deviation = [1]\n");
}

/* Makes x, which has pixels from 0 to 1, what the graph takes. */
static void write_pixel_scaling(struct ps_buffer *text, const struct ps_onnx_input *input)
{
    if (!input->takes_bytes)
        ps_onnx_print(
            text,
            "        require is_set(\"mean\") + is_set(\"deviation\"), \"the file does not say how "
            "its images were normalized; give what was taken off pixels from 0 to 1, and what they "
            "were divided by, as --set 'mean=[...],deviation=[...]'. For pixels from 0 to 1 that "
            "is mean=[0], and for pixels from 0 to 255 deviation=[1/255]\"\n");
    ps_onnx_print(text, "        x = x | normalize(mean, deviation)\n");
    if (input->takes_bytes)
        ps_onnx_print(text, "        x = x * 255\n");
}

/* With several inputs, `mean` and `deviation` apply only to the images. */
static void write_number_scaling(struct ps_buffer *text, const struct ps_onnx_input *input,
                                 const char *is_fitting)
{
    if (input->takes_bytes)
        ps_onnx_print(
            text,
            "        require %s, \"the graph takes bytes, and the data has other numbers; "
            "import it with --type FIELD=u8\"\n",
            is_fitting);
    if (!input->field)
        ps_onnx_print(text, "        x = x | normalize(mean, deviation)\n");
}

/* `field` is an argument that names it, or empty for the data's usual input. */
static void write_channels_last(struct ps_buffer *text, const struct ps_onnx_input *input,
                                const char *field, const char *indent)
{
    if (input->is_image)
        ps_onnx_print(text,
                      "%sx = image(size, augment=augment, channels=%zu, centre=centre, "
                      "filter=filter)\n",
                      indent, input->our_shape.sizes[2]);
    else
        ps_onnx_print(text, "%sx = input(shape=%s%s)\n", indent,
                      ps_shape_to_text(&input->our_shape).text, field);
}

static void write_either_layout(struct ps_buffer *text, const struct ps_onnx_input *input,
                                const char *field)
{
    struct ps_shape_text shape = ps_shape_to_text(&input->shape);
    if (has_ambiguous_layout(input))
        ps_onnx_print(text,
                      "    require is_set(\"transpose\"), \"an array of %s may have its channels "
                      "first or last; --set transpose=false takes the data as the graph would, and "
                      "transpose=true takes it as [height, width, channels]\"\n",
                      shape.text);
    ps_onnx_print(text, "    if if(is_set(\"transpose\"), transpose, has_shape(%s%s) == 0)\n",
                  shape.text, field);
    write_channels_last(text, input, field, "        ");
    ps_onnx_print(text,
                  "    else\n"
                  "        x = input(shape=%s%s) | channels_last\n"
                  "    end\n",
                  shape.text, field);
}

static void write_image_block(struct ps_buffer *text, const struct ps_onnx_input *input)
{
    char field[256] = "";
    if (input->field)
        snprintf(field, sizeof field, ", field=\"%s\"", input->field);
    if (input->is_nchw)
        write_either_layout(text, input, field);
    else
        write_channels_last(text, input, field, "    ");
    if (input->is_image)
        ps_onnx_print(text, "    x = x | flip(augment)\n");
    ps_onnx_print(text, "    if image_channels(%s)\n", field + strspn(field, ", "));
    write_pixel_scaling(text, input);
    ps_onnx_print(text, "    else\n");
    write_number_scaling(text, input, "false");
    ps_onnx_print(text, "    end\n"
                        "    return x\n");
}

static void write_vector_block(struct ps_buffer *text, const struct ps_onnx_input *input)
{
    struct ps_shape_text shape = ps_shape_to_text(&input->shape);
    char names[256] = "fields, exclude";
    if (input->field) {
        snprintf(names, sizeof names, "\"%s\"", input->field);
        ps_onnx_print(text, "    used = fields(%s)\n", names);
    } else {
        ps_onnx_print(text, "    used = fields(fields) - fields(exclude)\n");
    }
    ps_onnx_print(text, "    if image_channels(used)\n"
                        "        x = input(used)\n");
    write_pixel_scaling(text, input);
    ps_onnx_print(
        text,
        "        require is_set(\"transpose\") + has_shape(%s, used) + "
        "(image_channels(used) == 1), \"the file does not say in which order it takes an "
        "image's numbers; --set transpose=true moves the last axis to the front, as PyTorch "
        "does with the channels, and transpose=false keeps the data's order\"\n"
        "        if transpose * (image_channels(used) > 1)\n"
        "            x = x | channels_first\n"
        "        end\n"
        "    else\n"
        "        x = columns(%s, fill_missing=fill_missing)\n",
        shape.text, names);
    write_number_scaling(text, input, "count(fields(used, \"real\")) == 0");
    ps_onnx_print(text,
                  "    end\n"
                  "    return x | reshape(%s, strict=true)\n",
                  shape.text);
}

void ps_onnx_write_inputs(struct ps_buffer *text, const struct ps_onnx_program *program)
{
    write_parameters(text, program);
    for (size_t i = 0; i < program->input_count; i++) {
        const struct ps_onnx_input *input = &program->inputs[i];
        ps_onnx_print(text, "\nblock %s()\n", input->block);
        if (input->shape.rank == 3)
            write_image_block(text, input);
        else
            write_vector_block(text, input);
        ps_onnx_print(text, "end\n");
    }
}
