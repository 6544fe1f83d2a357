/* The state of a model while its text runs. Private to this folder.
 *
 * The text is run straight from its tokens: statement.c and expression.c know the language,
 * layer.c and field.c the functions that it can call. */
#pragma once

#include "model/model.h"
#include "model/token.h"

enum { PS_LIST_MAX = 16, PS_ARGUMENTS_MAX = 12, PS_SCOPE_MAX = 256 };

enum ps_term_kind {
    PS_TERM_NONE,
    PS_TERM_NUMBER,
    PS_TERM_LIST,
    PS_TERM_TEXT,
    PS_TERM_TENSOR,
    PS_TERM_LABEL
};

/* What an expression gives. */
struct ps_term {
    enum ps_term_kind kind;
    double numbers[PS_LIST_MAX]; /* a number is a list of one */
    size_t count;
    const char *text;
    ps_value_id value; /* of a tensor or a label */
};

struct ps_binding {
    const char *name;
    struct ps_term term;
};

struct ps_block {
    const char *name;
    const char *parameters[PS_ARGUMENTS_MAX];
    const struct ps_token *body;
};

struct ps_builder {
    struct ps_model *model;
    struct ps_arena *arena;  /* the model's */
    struct ps_arena scratch; /* for all that dies with the builder */
    const struct ps_model_source *source;
    const struct ps_schema *data;
    enum ps_purpose purpose;
    struct ps_error *err;
    size_t error_line; /* 0 for the line of the current token */

    const struct ps_token *token;
    struct ps_binding *bindings;
    size_t binding_count, binding_capacity;
    size_t global_count, frame_first; /* a block sees [0, global_count) and [frame_first, ...) */
    struct ps_block *blocks;
    size_t block_count;
    struct ps_settings declared; /* the names of its parameters */
    size_t depth, block_depth, step_count;

    char scope[PS_SCOPE_MAX]; /* the labels around here, each followed by a dot */
    size_t line;              /* of the call being made */
    bool is_labelled;         /* that call has a label of its own */
    size_t unlabelled_counts[PS_OP_COUNT], random_count;
};

struct ps_parameter {
    const char *name;
    enum ps_term_kind kind; /* PS_TERM_NONE takes any; a list takes a number too */
    bool is_optional;
    double fallback; /* of an optional number; NAN leaves the argument as PS_TERM_NONE */
};

struct ps_function {
    const char *name;
    int (*call)(struct ps_builder *b, const struct ps_term *arguments, struct ps_term *result);
    struct ps_parameter parameters[PS_ARGUMENTS_MAX];
};

/* Each ends with a row without a name. */
extern const struct ps_function ps_layer_functions[];
extern const struct ps_function ps_field_functions[];
extern const struct ps_function ps_picture_functions[];

static inline struct ps_term ps_term_number(double number)
{
    return (struct ps_term){.kind = PS_TERM_NUMBER, .numbers = {number}, .count = 1};
}

/* builder.c */
bool ps_builder_accept(struct ps_builder *b, const char *text);
int ps_builder_expect(struct ps_builder *b, const char *text);
int ps_builder_unexpected(struct ps_builder *b, const char *wanted);
struct ps_term *ps_builder_lookup(struct ps_builder *b, const char *name);
int ps_builder_bind(struct ps_builder *b, const char *name, const struct ps_term *term);
const struct ps_block *ps_builder_block(const struct ps_builder *b, const char *name);
/* Goes one level deeper, within the limits on nesting and work. Undo it with b->depth--. */
int ps_builder_descend(struct ps_builder *b);
/* Adds a label to the scope. Undo it by cutting b->scope at its former length. */
int ps_builder_enter(struct ps_builder *b, const char *label);
int ps_builder_whole(struct ps_builder *b, const struct ps_term *term, const char *name, size_t low,
                     size_t *whole);
/* Adds a forward node, and gives its result. */
int ps_builder_apply(struct ps_builder *b, struct ps_node *node, struct ps_term *result);
const char *ps_term_kind_name(enum ps_term_kind kind);

/* field.c */
/* The data's field of that name, or without a name its only field in that role. Among several,
 * the one named `label`, `image` or `features` is meant. There must be data. */
const struct ps_field *ps_builder_find_field(struct ps_builder *b, const char *name,
                                             enum ps_field_role role);
/* Makes the field one of the batch's columns, and gives a PS_VALUE_FIELD for it. */
int ps_builder_add_column(struct ps_builder *b, struct ps_field field, ps_value_id *id);

/* metric.c. It starts behind the keyword, and leaves the end of the line. */
int ps_builder_run_metric(struct ps_builder *b);

/* expression.c */
int ps_builder_expression(struct ps_builder *b, struct ps_term *result);

/* call.c. piped is the first argument, or NULL. */
int ps_builder_call(struct ps_builder *b, const struct ps_term *piped, struct ps_term *result);
const struct ps_function *ps_function_find(const char *name);

/* statement.c */
int ps_builder_run(struct ps_builder *b);
int ps_builder_run_block(struct ps_builder *b, const struct ps_block *block,
                         const struct ps_term *arguments, struct ps_term *result);
