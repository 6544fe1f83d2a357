#include "exchange/onnx/import_draft.h"

#include "model/model.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 100, PIECE_SIZE_MAX = 1024, VARIABLES_MAX = 4000 };

struct writer {
    struct ps_draft *draft;
    struct ps_buffer text;
    size_t line_start;
    bool line_has_layer;
    size_t reads_left[VARIABLES_MAX]; /* a variable is free when it has none */
};

struct ps_draft_number ps_draft_number(double number)
{
    struct ps_draft_number out;
    for (int digits = 6; digits <= 9; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, (double)(float)number);
        if (strtof(out.text, NULL) == (float)number)
            break;
    }
    return out;
}

void ps_draft_trace(struct ps_draft *draft)
{
    draft->output->use_count = 1;
    for (struct ps_draft_step *step = draft->last; step; step = step->previous) {
        if (step->use_count && step->left)
            step->left->use_count++;
        if (step->use_count && step->right)
            step->right->use_count++;
    }
    struct ps_draft_step *step = draft->output;
    while (step->keeps_width && step->use_count == 1)
        step = step->left ? step->left : step->right;
    if (step->weights[0] && step->width == draft->output_count && step->use_count == 1)
        draft->head = step;
}

static PS_PRINTF(2, 3) void say(struct writer *w, const char *format, ...)
{
    char piece[PIECE_SIZE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(piece, sizeof piece, format, arguments);
    va_end(arguments);
    if (w->text.size <= PS_MODEL_TEXT_MAX)
        ps_put_bytes(&w->text, piece, strlen(piece));
}

static struct ps_draft_number name_variable(size_t variable)
{
    struct ps_draft_number name;
    if (variable < 3)
        snprintf(name.text, sizeof name.text, "%c", "xyz"[variable]);
    else
        snprintf(name.text, sizeof name.text, "x%zu", variable + 1);
    return name;
}

static struct ps_draft_number name_side(const struct ps_draft_step *step,
                                        const struct ps_draft_step *side)
{
    return side ? name_variable(side->variable) : ps_draft_number(step->number);
}

static void write_call(struct writer *w, const struct ps_draft_step *step)
{
    char first[32] = "", call[PIECE_SIZE_MAX];
    if (step == w->draft->head)
        snprintf(first, sizeof first, "outputs");
    else if (step->width)
        snprintf(first, sizeof first, "%zu", step->width);
    else if (step->right)
        snprintf(first, sizeof first, "%s", name_variable(step->right->variable).text);
    const char *rest = step->arguments ? step->arguments : "";
    bool has_arguments = *first || *rest;
    snprintf(call, sizeof call, "%s%s%s%s%s%s%s%s", step->label ? step->label : "",
             step->label ? ": " : "", step->function, has_arguments ? "(" : "", first,
             *first && *rest ? ", " : "", rest, has_arguments ? ")" : "");
    bool is_layer = step->width && step->label;
    if ((is_layer && w->line_has_layer) ||
        w->text.size - w->line_start + strlen(call) + 3 > COLUMNS) {
        w->line_start = w->text.size + 1;
        w->line_has_layer = false;
        say(w, "\n   ");
    }
    w->line_has_layer |= is_layer;
    say(w, "%s%s%s", step->left ? " | " : " ", call, step->left || has_arguments ? "" : "()");
}

static struct ps_draft_step *find_used(struct ps_draft_step *step)
{
    while (step && !step->use_count)
        step = step->next;
    return step;
}

static void release(struct writer *w, const struct ps_draft_step *side)
{
    if (side)
        w->reads_left[side->variable]--;
}

/* A statement goes on while the next call alone takes its result. Returns its last step. */
static struct ps_draft_step *measure_statement(struct writer *w, struct ps_draft_step *step)
{
    release(w, step->left);
    release(w, step->right);
    for (struct ps_draft_step *next; (next = find_used(step->next)); step = next) {
        if (step->use_count > 1 || next->left != step || !next->function)
            break;
        release(w, next->right);
    }
    return step;
}

static int write_steps(struct writer *w, struct ps_error *err)
{
    for (struct ps_draft_step *step = find_used(w->draft->first); step;) {
        struct ps_draft_step *last = measure_statement(w, step), *end = find_used(last->next);
        for (last->variable = 0; w->reads_left[last->variable] > 0;)
            if (++last->variable == VARIABLES_MAX)
                return ps_fail(err, "it keeps more than %d results at once", VARIABLES_MAX);
        w->reads_left[last->variable] = last->use_count;
        w->line_start = w->text.size;
        w->line_has_layer = false;
        say(w, "%s =", name_variable(last->variable).text);
        if (step->left || step->sign)
            say(w, " %s", name_side(step, step->left).text);
        if (step->sign)
            say(w, " %c %s", step->sign, name_side(step, step->right).text);
        for (; step != end; step = find_used(step->next))
            if (step->function)
                write_call(w, step);
        say(w, "\n");
    }
    return 0;
}

/* A file does not say how its images were prepared, so that is left to parameters. */
static void write_image_source(struct writer *w, const struct ps_shape *image)
{
    if (image->sizes[0] == image->sizes[1])
        say(w, "param size = %zu\n", image->sizes[0]);
    else
        say(w, "param size = [%zu, %zu]\n", image->sizes[0], image->sizes[1]);
    say(w,
        "param augment = false\n"
        "param centre = 1\n"
        "param filter = \"bilinear\"\n"
        "param mean = [0]\n"
        "param deviation = [1]\n\n"
        "block source()\n"
        "    return image(size, augment=augment, channels=%zu, centre=centre, filter=filter)\n"
        "        | flip(augment) | normalize(mean, deviation)\n"
        "end\n",
        image->sizes[2]);
}

/* The shape is checked, as an array with its channels first would fit a `reshape` too. */
static void write_planes_source(struct writer *w, const struct ps_shape *shape)
{
    say(w, "\nblock source()\n    return input(shape=%s)\nend\n", ps_shape_text(shape).text);
}

static void write_number_source(struct writer *w, const struct ps_shape *shape)
{
    say(w,
        "param fields = if(data_has(\"image\"), \"image\", \"*\")\n"
        "param exclude = \"\"\n\n"
        "block source()\n"
        "    used = fields(fields) - fields(exclude)\n"
        "    if count(used) == 1\n"
        "        x = input(used)\n"
        "    else\n"
        "        x = numbers(used, standardize=false)\n"
        "    end\n"
        "    return x | reshape(%s)\n"
        "end\n",
        ps_shape_text(shape).text);
}

static void write_start(struct writer *w)
{
    const struct ps_draft *draft = w->draft;
    say(w, "# Imported from ONNX.\n");
    if (draft->head)
        say(w, "# For other classes, train it with --init-except %s.\n", draft->head->label);
    say(w, "format 1\nparam frozen = \"\"\nfreeze frozen\n");
    for (const struct ps_draft_step *step = draft->first; step; step = step->next)
        if (step->use_count && step->is_frozen)
            say(w, "freeze \"%s\"\n", step->label);
    say(w, "\ndefault optimizer = adam\ndefault lr = 1e-4\n\n");
    if (draft->result != PS_DRAFT_SHARES)
        say(w, "param classes = data_classes(%zu)\n",
            draft->result == PS_DRAFT_CLASSES ? draft->output_count : 0);
    if (draft->head && draft->result == PS_DRAFT_SHARES)
        say(w, "outputs = count(label())\n");
    else if (draft->head)
        say(w, "outputs = if(classes%s, classes, count(label()))\n",
            draft->output_count == 1 ? " > 2" : "");
    if (draft->image.rank)
        write_image_source(w, &draft->image);
    else if (draft->inputs.field_count == 1 && draft->inputs.fields[0].shape.rank == 3)
        write_planes_source(w, &draft->inputs.fields[0].shape);
    else if (draft->inputs.field_count == 1)
        write_number_source(w, &draft->inputs.fields[0].shape);
    say(w, "\n");
}

static void write_loss(struct writer *w)
{
    const struct ps_draft *draft = w->draft;
    struct ps_draft_number x = name_variable(draft->output->variable);
    if (draft->result == PS_DRAFT_SHARES) {
        say(w, "\noutput logits = %s\nloss binary_cross_entropy(logits, label())\n", x.text);
        return;
    }
    say(w, "\nif classes\n    output logits = %s\n", x.text);
    if (draft->output_count > 1)
        say(w, "    loss cross_entropy(logits, label())\n");
    else
        say(w, "    if count(logits) == 1\n"
               "        loss binary_cross_entropy(logits, label())\n"
               "    else\n"
               "        loss cross_entropy(logits, label())\n"
               "    end\n");
    say(w, "else\n    output estimate = %s\n    loss squared_error(estimate, label())\nend\n",
        x.text);
}

const char *ps_draft_text(struct ps_draft *draft, struct ps_arena *arena, struct ps_error *err)
{
    struct writer w = {draft};
    write_start(&w);
    int result = write_steps(&w, err);
    write_loss(&w);
    if (result == 0 && w.text.size > PS_MODEL_TEXT_MAX)
        result = ps_fail(err, "its model text would be over the limit of 4 MiB");
    const char *text = result < 0 || ps_buffer_check(&w.text, err) < 0
                           ? NULL
                           : ps_arena_copy(arena, w.text.data, w.text.size, err);
    ps_buffer_free(&w.text);
    return text;
}
