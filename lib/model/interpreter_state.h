/* The state of the interpreter while a model's text runs. Private to this folder.
 *
 * The text is run straight from its tokens, with no syntax tree, and each call adds nodes to the
 * graph. The interpreter_*.c files know the grammar, and each builtin_*.c has a table of functions
 * that a model can call. To add a function, add a row there and an entry to pskit-model(5).
 *
 * Functions that return int give 0, or -1 with b->err set. */
#pragma once

#include "base/dictionary.h"
#include "model/lexer.h"
#include "model/model.h"

#include <math.h>

enum { PS_ARGUMENTS_MAX = 12, PS_SCOPE_MAX = 256 };

enum ps_expr_kind {
    PS_EXPR_NONE,
    PS_EXPR_NUMBER,
    PS_EXPR_LIST,
    PS_EXPR_STRING,
    PS_EXPR_TENSOR,
    PS_EXPR_LABEL,
    PS_EXPR_FIELDS,
    PS_EXPR_KEYS,
};

/* The value of an expression. */
struct ps_expr {
    enum ps_expr_kind kind;
    double number;
    bool is_counted;     /* the number comes from a count of fields, keys or elements */
    const double *items; /* of a list; a number becomes a list of one where a list is expected */
    size_t count;        /* of items, fields or sources; 1 for a number */
    size_t integer;      /* of an argument whose parameter takes only integers */
    const char *text;
    ps_value_id value;                 /* of a tensor or a label */
    const bool *is_chosen;             /* by field of the data */
    const struct ps_time_feature *age; /* unless NULL, the set stands for its fields' ages */
    const struct ps_key_source *sources;
};

struct ps_model_variable {
    const char *name;
    struct ps_expr value;
};

/* A user-defined function: `block NAME(PARAMETERS) ... end`. */
struct ps_model_block {
    const char *name;
    const char *parameters[PS_ARGUMENTS_MAX];
    const struct ps_token *body;
};

/* What a loss says about its input: which label the input predicts, and how. */
struct ps_loss_target {
    ps_value_id logits;
    enum ps_output_kind kind;
    size_t label_field;
};

/* One pattern of a `freeze` statement. */
struct ps_freeze_pattern {
    const char *pattern;
    size_t line;
    bool has_matched;
};

struct ps_builder {
    struct ps_model *model;
    struct ps_arena *arena;  /* the model's */
    struct ps_arena scratch; /* for all that dies with the builder */
    const struct ps_model_source *source;
    const struct ps_schema *data;
    enum ps_model_mode mode;
    struct ps_error *err;
    size_t error_line; /* 0 for the line of the current token */

    const struct ps_token *token, *statement; /* the next, and the first of the running statement */
    struct ps_model_variable *variables;
    size_t variable_count, variable_capacity;
    size_t global_count, frame_first; /* a block sees [0, global_count) and [frame_first, ...) */
    struct ps_model_block *blocks;
    size_t block_count;
    struct ps_settings declared; /* the names of its parameters */
    size_t depth, block_depth, step_count;

    char scope[PS_SCOPE_MAX];        /* the enclosing labels, each followed by a dot */
    size_t line;                     /* of the call being made */
    bool is_labelled;                /* that call has a label of its own */
    const struct ps_builtin *callee; /* of that call */
    size_t unlabelled_counts[PS_OP_COUNT], random_count;

    struct ps_dictionary data_names;   /* numbered as the data's fields */
    struct ps_dictionary column_names; /* numbered as the model's fields */
    struct ps_dictionary counted_places;
    size_t record_size;
    ps_value_id outputs[PS_OUTPUTS_MAX];
    struct ps_loss_target *targets;
    struct ps_freeze_pattern *freezes;
    size_t target_count, freeze_count;
};

/* The numbers that a parameter takes. */
enum ps_builtin_range {
    PS_ANY_NUMBER,
    PS_ANY_FLOAT, /* within the range of a float */
    PS_FROM_0,    /* an integer from 0 up */
    PS_FROM_1,    /* an integer from 1 up */
};

struct ps_builtin_parameter {
    const char *name;
    enum ps_expr_kind kind; /* PS_EXPR_NONE takes any; a list takes a number too */
    bool is_optional;
    double default_value; /* of an optional number; NAN leaves the argument as PS_EXPR_NONE */
    enum ps_builtin_range range;
    bool takes_ages; /* as well as fields */
};

/* A function of the model language. `call` gets checked arguments, with their defaults filled in,
 * and *result starts as a copy of the first argument. */
struct ps_builtin {
    const char *name;
    int (*call)(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result);
    struct ps_builtin_parameter parameters[PS_ARGUMENTS_MAX];
    enum ps_op_code op; /* this and `map` are for ps_builtin_unary */
    enum ps_unary map;
};

// clang-format off
/* Parameters: the input tensor, a required number, an optional number, and any optional value. */
#define PS_ARG_X {"x", PS_EXPR_TENSOR}
#define PS_ARG_NUMBER(name, numbers) {name, PS_EXPR_NUMBER, .range = (numbers)}
#define PS_ARG_DEFAULT(name, ...) {name, PS_EXPR_NUMBER, true, __VA_ARGS__} /* default[, range] */
#define PS_ARG_OPTIONAL(name, kind) {name, kind, true, NAN}
#define PS_ARG_FIELDS_OR_AGES {"fields", PS_EXPR_FIELDS, .takes_ages = true}
#define PS_ARGS_OF_KEYS PS_ARG_OPTIONAL("pooling", PS_EXPR_STRING), \
    PS_ARG_OPTIONAL("weights", PS_EXPR_STRING), PS_ARG_OPTIONAL("as", PS_EXPR_STRING)
// clang-format on

/* Each ends with a row without a name. */
extern const struct ps_builtin ps_tensor_builtins[];
extern const struct ps_builtin ps_embedding_builtins[];
extern const struct ps_builtin ps_loss_builtins[];
extern const struct ps_builtin ps_numeric_builtins[];
extern const struct ps_builtin ps_field_set_builtins[];
extern const struct ps_builtin ps_layer_builtins[];
extern const struct ps_builtin ps_input_builtins[];
extern const struct ps_builtin ps_image_builtins[];
extern const struct ps_builtin ps_time_builtins[];
extern const struct ps_builtin ps_table_builtins[];

/* All of the tables above, and then NULL. */
extern const struct ps_builtin *const ps_builtin_tables[];

static inline struct ps_expr ps_expr_number(double number)
{
    return (struct ps_expr){.kind = PS_EXPR_NUMBER, .number = number, .count = 1};
}

static inline struct ps_expr ps_expr_tensor(ps_value_id value)
{
    return (struct ps_expr){.kind = PS_EXPR_TENSOR, .value = value};
}

static inline struct ps_shape ps_builder_shape(const struct ps_builder *b, const struct ps_expr *x)
{
    return b->model->graph.values[x->value].shape;
}

static inline size_t ps_builder_size(const struct ps_builder *b, const struct ps_expr *x)
{
    return ps_shape_count(&b->model->graph.values[x->value].shape);
}

/* interpreter_state.c */
/* The data's field of that name, or NULL. */
const struct ps_field *ps_builder_field_named(const struct ps_builder *b, const char *name);
bool ps_builder_accept(struct ps_builder *b, const char *text);
int ps_builder_expect(struct ps_builder *b, const char *text);
int ps_builder_unexpected(struct ps_builder *b, const char *wanted);
struct ps_expr *ps_builder_lookup(struct ps_builder *b, const char *name);
int ps_builder_bind(struct ps_builder *b, const char *name, const struct ps_expr *value);
const struct ps_model_block *ps_builder_find_block(struct ps_builder *b, const char *name);
/* Counts a step against the limit on work, which keeps a hostile model from hanging its reader.
 * Code whose time or memory grows with a string or a list adds to b->step_count itself. */
int ps_builder_step(struct ps_builder *b);

/* Goes one level deeper, within the limits on nesting and work. Undo it with b->depth--. */
int ps_builder_descend(struct ps_builder *b);
/* Appends a label to the scope. Undo it by truncating b->scope. */
int ps_builder_enter_scope(struct ps_builder *b, const char *label);
/* Fails, as in "NAME must be a tensor, not a list", unless the value is of that kind. */
int ps_builder_check_kind(struct ps_builder *b, const struct ps_expr *value, enum ps_expr_kind kind,
                          const char *name);
int ps_builder_integer(struct ps_builder *b, const struct ps_expr *value, const char *name,
                       size_t low, size_t *integer);
int ps_builder_read_shape(struct ps_builder *b, const struct ps_expr *list, struct ps_shape *shape);
/* Adds a forward node, and gives its result. */
int ps_builder_apply(struct ps_builder *b, struct ps_node *node, struct ps_expr *result);
/* Replaces *x by the result of an op with one input. */
int ps_builder_apply_unary(struct ps_builder *b, struct ps_expr *x, enum ps_op_code op,
                           struct ps_attributes attributes);
/* The `call` of a builtin that only applies its row's op. */
int ps_builtin_unary(struct ps_builder *b, const struct ps_expr *args, struct ps_expr *result);
const char *ps_expr_kind_name(enum ps_expr_kind kind);

/* layer_weights.c */
/* Gives an unlabelled layer a label such as "conv3". ps_builder_call restores the scope. */
int ps_builder_ensure_label(struct ps_builder *b, enum ps_op_code op);
/* Both take their names, and whether they are frozen, from the scope. */
int ps_builder_add_tensor(struct ps_builder *b, struct ps_tensor tensor, ps_value_id *id);
int ps_builder_add_table(struct ps_builder *b, struct ps_table_spec table, ps_value_id *id);
bool ps_builder_is_frozen(struct ps_builder *b);
int ps_builder_run_freeze(struct ps_builder *b);
int ps_builder_check_freezes(struct ps_builder *b);

/* counted_numbers.c. Each lists a counted number, and replaces it by its kept value if it has one.
 */
int ps_builder_keep_parameter(struct ps_builder *b, const char *name, double *number);
int ps_builder_keep_operand(struct ps_builder *b, ps_value_id tensor, double neutral,
                            double *number);

/* builtin_tensor_ops.c. Each replaces *x by its result. One of two operands may be a number. */
int ps_builder_reshape(struct ps_builder *b, struct ps_expr *x, struct ps_shape shape);
int ps_builder_binary_op(struct ps_builder *b, char symbol, struct ps_expr *x,
                         struct ps_expr other);
int ps_builder_take_mean(struct ps_builder *b, struct ps_expr *x);

/* builtin_field_sets.c */
/* Splits a text at spaces that no backslash escapes. The words are in b->scratch. */
int ps_builder_split(struct ps_builder *b, const char *text, struct ps_texts *words);
bool ps_pattern_matches(const char *pattern, const char *name);
/* Converts a string of name patterns to a field set. A field set is returned unchanged. */
int ps_builder_select(struct ps_builder *b, const struct ps_expr *value, struct ps_expr *fields);
/* Likewise for the data's labels and regression targets. No builtin takes such a set as input. */
int ps_builder_select_labels(struct ps_builder *b, const char *patterns, struct ps_expr *labels);
/* Makes an empty set. The caller fills in the result, by field of the data, and set->count. */
bool *ps_builder_new_field_set(struct ps_builder *b, struct ps_expr *set);
/* The difference or the union of two field sets. */
int ps_builder_merge_fields(struct ps_builder *b, struct ps_expr *fields,
                            const struct ps_expr *other, bool subtracts);
/* The field that holds this field's per-item weights, by its name (`tags_weights`); or NULL. */
const struct ps_field *ps_builder_weights_of(struct ps_builder *b, const struct ps_field *field);
/* The field whose per-item weights this field holds, or NULL. */
const struct ps_field *ps_builder_items_of(struct ps_builder *b, const struct ps_field *weights);

/* builtin_time_features.c */
/* Fails if the field is a date or a timestamp, whose count of microseconds means nothing. */
int ps_builder_refuse_time(struct ps_builder *b, const struct ps_field *field);
/* Gives the source its own copy of its time feature, and appends that to its name. */
int ps_builder_fit_time_source(struct ps_builder *b, const struct ps_field *field,
                               struct ps_key_source *source);

/* builtin_embeddings.c */
/* `common` is what all of the sources share, and `options` are the arguments PS_ARGS_OF_KEYS. */
int ps_builder_make_keys(struct ps_builder *b, const struct ps_expr *fields,
                         struct ps_key_source common, const struct ps_expr *options,
                         struct ps_expr *keys);
int ps_builder_join_keys(struct ps_builder *b, struct ps_expr *keys, const struct ps_expr *other);
size_t ps_builder_count_slots(const struct ps_builder *b, const struct ps_expr *keys);

/* builtin_numeric_features.c. `numbers` says how the fields are transformed. */
int ps_builder_read_numbers(struct ps_builder *b, const struct ps_expr *fields,
                            struct ps_numeric_input numbers, struct ps_expr *result);

/* builtin_table_tasks.c. A field that has no usage gets one that assumes nothing. */
const struct ps_field_usage *ps_builder_usage_of(struct ps_builder *b,
                                                 const struct ps_field *field);

/* outputs_and_loss.c */
int ps_builder_add_output(struct ps_builder *b, const char *name, struct ps_expr *value);
int ps_builder_run_loss(struct ps_builder *b);
int ps_builder_add_target(struct ps_builder *b, const struct ps_expr *logits,
                          enum ps_output_kind kind, const struct ps_expr *label);
/* Checks the graph, and prunes or differentiates it for the mode. */
int ps_builder_finish(struct ps_builder *b);

/* builtin_inputs.c */
int ps_builder_need_data(struct ps_builder *b);
/* Appends the names of the data's fields to the error, and returns -1. */
int ps_builder_fail_with_fields(struct ps_builder *b);
int ps_builder_check_array(struct ps_builder *b, const struct ps_field *field);
/* Makes the field one of the batch's columns, and gives its position. */
int ps_builder_use_field(struct ps_builder *b, struct ps_field field, size_t *position);
/* The data's field of that name, or without a name its only field in that role. Among several,
 * the label named `label` is meant, or the input named `image` or `features`. A target stands in
 * where there is no label. There must be data. */
const struct ps_field *ps_builder_find_field(struct ps_builder *b, const char *name,
                                             enum ps_field_role role);
/* Like ps_builder_use_field, but it gives a PS_VALUE_FIELD, as a label. An input must then go
 * through ps_builder_to_float. */
int ps_builder_add_column(struct ps_builder *b, struct ps_field field, struct ps_expr *result);

/* Replaces a field's column by a tensor of floats. */
int ps_builder_to_float(struct ps_builder *b, struct ps_expr *column);

/* metric_statement.c. It starts after the keyword, and stops at the end of the line. */
int ps_builder_run_metric(struct ps_builder *b);

/* metric_formula_parser.c. It reads up to a comma or the end of the line. */
int ps_builder_read_formula(struct ps_builder *b, const struct ps_output_spec *output,
                            struct ps_formula *formula);

/* interpreter_expressions.c. Models and metric formulas have the same binary operators. */
enum { PS_PRECEDENCE_COUNT = 3 };
/* Consumes an operator of that precedence, if one is next. The higher binds tighter. */
bool ps_builder_accept_operator(struct ps_builder *b, size_t precedence, enum ps_formula_op *op);
int ps_builder_expression(struct ps_builder *b, struct ps_expr *result);

/* interpreter_calls.c. `piped` is the first argument, or NULL. */
int ps_builder_call(struct ps_builder *b, const struct ps_expr *piped, struct ps_expr *result);

/* Calls a builtin from another, within the same label. It completes the PS_ARGUMENTS_MAX args. */
int ps_builder_call_builtin(struct ps_builder *b, const char *name, struct ps_expr *args,
                            struct ps_expr *result);

/* interpreter_statements.c */
int ps_builder_run(struct ps_builder *b);
int ps_builder_run_block(struct ps_builder *b, const struct ps_model_block *block,
                         const struct ps_expr *args, struct ps_expr *result);
