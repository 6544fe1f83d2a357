#include "check.h"

#include "graph/memory_plan.h"
#include "model/interpreter_state.h"
#include "runtime/setup/model_zoo.h"

#define END "output y = x | dense(3)\nloss cross_entropy(y, label())\n"

static struct ps_field fields[] = {
    {"image", PS_FIELD_FEATURE, PS_U8, {3, {8, 8, 3}}},
    {"label", PS_FIELD_LABEL, PS_I32, .class_count = 3},
};

static int build(struct ps_model *model, struct ps_arena *arena, const char *text, const char *set,
                 struct ps_error *err)
{
    struct ps_model_source source = {"m", text};
    if (set && ps_settings_parse_pairs(&source.parameters, arena, set, err) < 0)
        return -1;
    return ps_model_build(model, arena, &source, &(struct ps_schema){fields, 2}, PS_MODEL_TRAIN,
                          err);
}

/* A text, and what its error says. */
static const char *const mistakes[][2] = {
    {"x = input()\nx = concat(x, max_pool(x, 2))",
     "m:2: concat: the shapes [8, 8, 3] and [4, 4, 3] disagree in more than their last size"},
    {"x = input()\nif x\nend", "m:2: a condition must be a number, not a tensor"},
    {"x = input()\nif 0\nif 1\nend\n", "m:2: this block, repeat or if has no `end`"},
    {"x = input() | conv(1, 3) | layer_norm",
     "m:1: layer_norm: it normalises across the last axis"},
    {"output y = input() | dense(3)\nloss cross_entropy(y, label(), 1)",
     "m:2: cross_entropy: smoothing must be at least 0 and below 1"},
    {"x = input()\n\nx = x + conv(x, 4, 3)\n",
     "m:3: `+`: the shapes [8, 8, 3] and [6, 6, 4] cannot be broadcast"},
    {"x = input(shape=[32, 32, 3])",
     "m:1: input: the model takes [32, 32, 3], but the data's `image` is [8, 8, 3]"},
    {"x = input()\n  | relu\n  | conv(4, 9)\n  | relu",
     "m:3: conv: a window of [9, 9] does not fit in [8, 8, 3]"},
    {"block b(x)\n  return x | dense(2) | max_pool(2)\nend\nx = top: b(input())",
     "m:2: max_pool: it takes [height, width, channels], not [2] (in top)"},
    {"output y = input() | dense(2)\nloss cross_entropy(y, label())",
     "m:2: cross_entropy: the data's `label` has labels up to 2"},
    {"x = input(\"photo\")", "no input named `photo`; its fields are `image`, `label`"},
    {"x = input() | cnov(3)", "m:1: there is no layer or block named `cnov`"},
    {"x = input() | conv(4, 3, padding=1)", "no argument `padding`; it takes x, width, size"},
    {"x = input() | conv(4)", "the argument `size` is missing"},
    {"x = input() | dense(2.5)", "width must be a whole number"},
    {"x = input() | a: dense(4) | a: dense(4)", "a tensor named a.weight already"},
    {"x = input() | conv(4, 3) | flip", "must come before any layer with weights"},
    {"x = input()\nz = x | dense(4)\n" END, "m:2: the result of this layer never reaches the loss"},
    {"x = input()\n", "ends without an `output`"},
    {"x = (1 +\n2\n", "m:1: this bracket is never closed"},
    {"repeat k in 2\nx = 1\n", "m:1: this block, repeat or if has no `end`"},
    {"block b(x)\n  y = x\nend\nx = b(1)", "m:3: this block ends without a `return`"},
    {"block b(x)\n  return b(x)\nend\nx = b(1)", "nest more than 128 deep"},
    {"block in(x)\n  return y\nend\nblock out(y)\n  return in(1)\nend\nx = out(1)",
     "m:2: `y` is not defined"},
    {"repeat i in 1e8\nrepeat k in 1e8\nend\nend", "steps to build"},
    {"x = input() | dense(2e8) | dense(2e8)", "over the limit"},
    {"x = cross_entropy(input() | dense(3), label())\n" END, "m:1: an output depends on `label`"},
    {"freeze \"b\"\nx = input() | a: dense(2)\n" END,
     "m:1: freeze: no layer with weights has the label `b`; the outermost are a, dense1"},
    {"x = input() | dense(2)\nfreeze \"a\"", "m:2: `freeze` must come before any layer"},
    {"freeze \"*\"\nx = input()\n" END, "no weights that are not frozen"},
    {"x = input() | dense(2)\nloss x", "one number for each record, not [2]"},
    {"x = input()\n" END "output y = x", "an output named `y` already"},
    {"x = input()\nloss squared_error(x | dense(1), label())",
     "`label` is a class label, not a regression target"},
    {"x = input()\nloss binary_cross_entropy(x | dense(1), label())", "has 3 classes, not two"},
    {"x = input()\nloss cross_entropy(x | dense(3), label(), 0, [1, 2])", "2 class_weights for 3"},
    {"x = input() | sum(3)", "[8, 8, 3] has no axis 3"},
    {"x = input() | slice(2, 2)", "2 elements from index 2 are out of range for axis 2"},
    {"x = input() | reshape([5])", "cannot reshape [8, 8, 3] to [5]"},
    {"x = input() / 0", "the result is not finite"},
    {"x = input() | batch_norm(gain=1e300)\n" END, "m:1: batch_norm: gain must be within"},
    {"x = input() | batch_norm(gain=-1e39)\n" END, "the range of a float, not -1e+39"},
    {"x = input() | batch_norm(epsilon=1e39)\n" END, "batch_norm: epsilon must be within"},
    {"x = input() | layer_norm(epsilon=1e39)\n" END, "layer_norm: epsilon must be within"},
    {"x = input() | normalize([0, 0, 1e39], 1)\n" END, "normalize: mean must be within"},
    {"x = input() | normalize(0, 1e39)\n" END, "normalize: deviation must be within"},
    {"default lr", "m:1: expected `default OPTION = VALUE`"},
    {"default # nothing", "m:1: expected `default OPTION = VALUE`"},
    {"format 2", "this model has format 2"},
};

static void errors_give_the_line_and_the_cause(void **state)
{
    for (size_t i = 0; i < PS_COUNT_OF(mistakes); i++) {
        struct ps_arena arena = {0};
        struct ps_model model;
        struct ps_error err;
        assert_fails(build(&model, &arena, mistakes[i][0], NULL, &err), mistakes[i][1]);
        ps_arena_free(&arena);
    }
}

/* Writes `start`, that many pieces, each behind a name of its own, and `end`. */
static void assert_too_much(const char *start, const char *piece, int count, const char *end,
                            const char *words)
{
    struct ps_arena arena = {0};
    struct ps_buffer text = {0};
    struct ps_model model;
    struct ps_error err;
    ps_put_bytes(&text, start, strlen(start));
    for (int i = 0; i < count; i++) {
        const char *numbered = ps_arena_print(&arena, &err, "n%d%s", i, piece);
        ps_put_bytes(&text, numbered, strlen(numbered));
    }
    ps_put_bytes(&text, end, strlen(end) + 1);
    assert_fails(build(&model, &arena, (const char *)text.data, NULL, &err), words);
    ps_buffer_free(&text);
    ps_arena_free(&arena);
}

static void long_strings_and_many_names_count_as_work(void **state)
{
    assert_too_much("s = \"", "", 9000, "\"\nrepeat i in 2000\nx = data_has(s)\nend\n",
                    "steps to build");
    assert_too_much("", " = 1\n", 4000, "repeat i in 30000\nn0 = n0\nend\n", "steps to build");
    assert_too_much("", "", 100, " = 1", "m:1: a name or a label has at most 255 characters");
}

static void parameters_can_be_set(void **state)
{
    const char *text = "param n = 1\nparam width = 2 * n\nx = input()\nrepeat k in n\n"
                       "x = x | fc: dense(width + k)\nend\n" END;
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_error err;
    assert_succeeds(build(&model, &arena, text, "n=3", &err));
    const struct ps_tensor *last = ps_layout_find(&model.layout, "2.fc.weight");
    require(last);
    assert_string_equal(ps_shape_to_text(&last->shape).text, "[7, 8]");
    assert_fails(build(&model, &arena, text, "depth=3", &err),
                 "no parameter `depth`; it has n, width");
    assert_fails(build(&model, &arena, text, "n=[1]", &err), "--set n=[1]: it must be a number");
    ps_arena_free(&arena);
}

static size_t count_ops(const struct ps_model *model, enum ps_op_code op)
{
    size_t count = 0;
    for (size_t n = 0; n < model->graph.node_count; n++)
        count += model->graph.nodes[n].op == op;
    return count;
}

static void the_backward_pass_ends_at_frozen_layers(void **state)
{
    const char *text = "param frozen = \"\"\nfreeze frozen\nblock unit(x)\n"
                       "return x | conv(4, 3) | batch_norm | relu\nend\n"
                       "x = input() | a1: unit | a2: unit | a10: unit\n" END;
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_error err;
    assert_succeeds(build(&model, &arena, text, "frozen=a1 a2.conv*", &err));
    for (size_t i = 0; i < model.layout.tensor_count; i++)
        assert_int_equal(model.layout.tensors[i].is_frozen, i < 8);
    assert_int_equal(count_ops(&model, PS_OP_MOMENTS), 2);
    assert_int_equal(count_ops(&model, PS_OP_BATCH_NORM_WEIGHT_GRADIENT), 2);
    assert_int_equal(count_ops(&model, PS_OP_BATCH_NORM_GRADIENT), 1);
    assert_int_equal(count_ops(&model, PS_OP_CONV_WEIGHT_GRADIENT), 1);
    ps_arena_free(&arena);
}

static void the_first_loss_says_what_an_output_means(void **state)
{
    const char *text = "x = input() | dense(4)\noutput hidden = x\n" END
                       "output other = x | dense(1)\nloss squared_error(other, target())\n";
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_error err;
    assert_succeeds(build(&model, &arena, text, NULL, &err));
    assert_int_equal(model.output_count, 3);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(model.outputs[i].kind, i == 1 ? PS_OUTPUT_CLASSES : PS_OUTPUT_PLAIN);
        assert_int_equal(model.outputs[i].count, ((size_t[]){4, 3, 1})[i]);
    }
    ps_arena_free(&arena);
}

static void an_input_named_label_is_not_the_usual_one(void **state)
{
    struct ps_field three[] = {{"label", PS_FIELD_FEATURE, PS_F32}, fields[0], fields[1]};
    three[2].name = "kind";
    struct ps_model_source source = {"m", "x = input()\n" END};
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_error err;
    assert_succeeds(ps_model_build(&model, &arena, &source, &(struct ps_schema){three, 3},
                                   PS_MODEL_TRAIN, &err));
    assert_string_equal(model.schema.fields[0].name, "image");
    ps_arena_free(&arena);
}

static int build_without_data(struct ps_model *model, struct ps_arena *arena, const char *text,
                              struct ps_error *err)
{
    return ps_model_build(model, arena, &(struct ps_model_source){"m", text}, NULL, PS_MODEL_EVAL,
                          err);
}

static void without_data_a_loss_settles_the_label(void **state)
{
    const char *regression = "output y = input(shape=[4]) | dense(2)\n"
                             "loss squared_error(y, label())\nloss mean(abs(y - target()))\n";
    const char *named = "x = input(shape=[4])\n" END "metric recall(class=\"cat\")\n";
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_error err;
    assert_succeeds(build_without_data(&model, &arena, regression, &err));
    assert_string_equal(ps_field_type(&model.schema.fields[1]).text, "f32 [2]");
    assert_fails(build_without_data(&model, &arena, named, &err), "name some with --like");
    ps_arena_free(&arena);
}

static void check_entry(FILE *page, const struct ps_builtin *builtin)
{
    char start[64], line[512] = "";
    size_t size = (size_t)snprintf(start, sizeof start, ".It Fn %s%c", builtin->name,
                                   builtin->parameters[0].name ? ' ' : '\n');
    rewind(page);
    while (strncmp(line, start, size) != 0)
        if (!fgets(line, sizeof line, page))
            fail_msg("pskit-model(5) has no entry for %s", builtin->name);
    const char *at = line + size - 1;
    for (const struct ps_builtin_parameter *p = builtin->parameters;
         p->name && strcmp(at, " ...\n") != 0; p++) {
        if (strncmp(++at, p->name, strlen(p->name)) != 0)
            fail_msg("`%s` is out of place in: %s", p->name, line);
        at += strcspn(at, " \n");
    }
}

static void the_manual_has_each_function_with_its_arguments(void **state)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/man/pskit-model.5", getenv("PS_SOURCE"));
    FILE *page = fopen(path, "r");
    require(page);
    for (const struct ps_builtin *const *table = ps_builtin_tables; *table; table++)
        for (const struct ps_builtin *builtin = *table; builtin->name; builtin++)
            check_entry(page, builtin);
    fclose(page);
}

static void build_zoo_model(struct ps_model *model, struct ps_arena *arena, const char *name)
{
    struct ps_model_source source = {0};
    struct ps_error err;
    assert_succeeds(ps_zoo_read(&source, arena, name, &(struct ps_texts){0}, &err));
    assert_succeeds(ps_model_build(model, arena, &source, NULL, PS_MODEL_TRAIN, &err));
}

static void the_zoo_has_pytorchs_parameter_counts(void **state)
{
    static const char *const names[] = {"resnet20", "resnet56", "mnist-cnn", "resnet18",
                                        "resnet50"};
    static const size_t counts[] = {269722, 853018, 1199882, 11689512, 25557032};
    for (size_t i = 0; i < PS_COUNT_OF(names); i++) {
        struct ps_arena arena = {0};
        struct ps_model model;
        build_zoo_model(&model, &arena, names[i]);
        size_t count = 0;
        for (size_t t = 0; t < model.layout.tensor_count; t++)
            if (model.layout.tensors[t].kind == PS_TENSOR_DENSE)
                count += ps_shape_count(&model.layout.tensors[t].shape);
        assert_int_equal(count, counts[i]);
        ps_arena_free(&arena);
    }
}

/* The conformance tests show that sharing room spoils nothing. */
static void the_plan_shares_room(void **state)
{
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_error err;
    build_zoo_model(&model, &arena, "resnet56");
    size_t count = model.graph.node_count, unshared_size = 0;
    struct ps_stage *stages = ps_arena_allocate(&arena, count, sizeof *stages, &err);
    require(stages);
    for (size_t n = 0; n < count; n++) {
        stages[n] = (struct ps_stage){n, n + 1};
        unshared_size += ps_value_size(&model.graph.values[model.graph.nodes[n].outputs[0]]);
    }
    struct ps_memory_plan plan;
    struct ps_fused_ops units;
    assert_succeeds(ps_graph_fuse(&model.graph, (struct ps_fuse_rules){.level = PS_FUSE_NOTHING},
                                  &arena, &units, &err));
    assert_succeeds(ps_memory_plan_make(&plan, &arena, &model.graph, units.items, stages, count, 1,
                                        PS_VALUE_ALIGNMENT, &err));
    assert_in_range(plan.shared_size, 1, unshared_size / 3);
    ps_arena_free(&arena);
}

/* The conformance tests show that fusing spoils nothing. */
static void resnets_batch_norms_go_into_its_convolutions(void **state)
{
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_fused_ops units;
    struct ps_error err;
    build_zoo_model(&model, &arena, "resnet56");
    assert_succeeds(ps_graph_fuse(&model.graph, (struct ps_fuse_rules){0}, &arena, &units, &err));
    size_t counts[PS_FUSED_CONV_GRADIENT + 1] = {0}, moments_count = 0, slope_count = 0,
                                           kept_count = 0;
    for (const struct ps_fused_op *u = units.items; u < units.items + units.count; u++) {
        counts[u->kind]++;
        moments_count += u->kind == PS_FUSED_CONV && u->epilogue.steps[PS_CHAIN_SUM];
        slope_count +=
            u->kind == PS_FUSED_CONV_GRADIENT && u->prologue.steps[PS_CHAIN_NORM_GRADIENT];
        kept_count += u->prologue.result != 0;
    }
    assert_int_equal(counts[PS_FUSED_CONV], 55);
    assert_int_equal(counts[PS_FUSED_CONV_GRADIENT], 55);
    assert_int_equal(moments_count, 55);
    assert_int_equal(slope_count, 55);
    /* Of each block, the input is stored, and what lies between its convolutions computed again.
     * The others are the last block's result, its gradient, and that of the head's bias. */
    assert_int_equal(kept_count, 27);
    assert_int_equal(counts[PS_FUSED_CHAIN], 27 + 3);
    ps_arena_free(&arena);
}

RUN_TESTS(TEST(the_backward_pass_ends_at_frozen_layers),
          TEST(the_first_loss_says_what_an_output_means),
          TEST(an_input_named_label_is_not_the_usual_one),
          TEST(without_data_a_loss_settles_the_label),
          TEST(the_manual_has_each_function_with_its_arguments),
          TEST(resnets_batch_norms_go_into_its_convolutions),
          TEST(errors_give_the_line_and_the_cause), TEST(parameters_can_be_set),
          TEST(long_strings_and_many_names_count_as_work),
          TEST(the_zoo_has_pytorchs_parameter_counts), TEST(the_plan_shares_room))
