/* Finds the rule that imports a node, checks the node against it, and reads its attributes. */
#include "convert/onnx/import/importer.h"

#include <ctype.h>
#include <stdlib.h>

static const struct ps_onnx_rule *const tables[] = {ps_onnx_constant_rules, ps_onnx_layer_rules,
                                                    ps_onnx_shape_rules, ps_onnx_elementwise_rules};

const struct ps_onnx_attr_proto *ps_onnx_find_attr(const struct ps_onnx_importer *im,
                                                   const char *name)
{
    for (size_t i = 0; i < im->node.attribute_count; i++)
        if (ps_onnx_equals(im->node.attributes[i].name, name))
            return &im->node.attributes[i];
    return NULL;
}

double ps_onnx_number(const struct ps_onnx_importer *im, const char *name, double otherwise)
{
    const struct ps_onnx_attr_proto *attribute = ps_onnx_find_attr(im, name);
    return attribute ? attribute->numbers[0] : otherwise;
}

struct ps_onnx_list ps_onnx_get_list(const struct ps_onnx_importer *im, const char *name,
                                     size_t input)
{
    const struct ps_onnx_attr_proto *attribute = ps_onnx_find_attr(im, name);
    const struct ps_onnx_value *x = im->in[input];
    if (x)
        return (struct ps_onnx_list){ps_shape_count(&x->shape), x->numbers};
    return attribute ? (struct ps_onnx_list){attribute->count, attribute->numbers}
                     : (struct ps_onnx_list){0};
}

int ps_onnx_index(struct ps_onnx_importer *im, double given, size_t count, size_t *position)
{
    double number = given < 0 ? given + (double)count : given;
    if (!(number >= 0 && number < (double)count))
        return ps_onnx_mismatch(im);
    *position = (size_t)number;
    return 0;
}

int ps_onnx_axis(struct ps_onnx_importer *im, const struct ps_onnx_value *x, double given,
                 size_t *axis)
{
    size_t batch_axes = x->kind == PS_ONNX_RUNTIME ? 1 : 0;
    if (ps_onnx_index(im, given, x->shape.rank + batch_axes, axis) < 0)
        return -1;
    if (batch_axes && *axis == 0)
        return ps_onnx_reject(im, "along the batch");
    *axis -= batch_axes;
    return 0;
}

static bool is_of_kind(const struct ps_onnx_value *x, char letter)
{
    static const char *const letters[] = {[PS_ONNX_UNKNOWN] = "rcasl",
                                          [PS_ONNX_CONSTANT] = "cal",
                                          [PS_ONNX_RUNTIME] = "ra",
                                          [PS_ONNX_SEQUENCE] = "s",
                                          [PS_ONNX_OMITTED] = ""};
    return x ? strchr(letters[x->kind], tolower(letter)) != NULL : isupper(letter);
}

static bool takes_inputs(const struct ps_onnx_importer *im, const char *letters)
{
    size_t count = strcspn(letters, "+");
    if (im->node.input_count > count && !letters[count])
        return false;
    for (size_t i = 0; i < PS_MAX(count, im->node.input_count); i++)
        if (!is_of_kind(im->in[i], letters[PS_MIN(i, count - 1)]))
            return false;
    return true;
}

/* Returns what follows the attribute's name in a rule's list, or NULL if it is not allowed. */
static const char *find_constraint(const char *allowed, struct ps_span name)
{
    for (const char *word = allowed; *word; word += strcspn(word, " "), word += strspn(word, " "))
        if (strcspn(word, "= ") == name.size && memcmp(word, name.data, name.size) == 0)
            return word + name.size;
    return NULL;
}

static bool check_attribute(struct ps_onnx_importer *im, const struct ps_onnx_attr_proto *attribute)
{
    struct ps_onnx_shown op = ps_onnx_show(im->node.op), name = ps_onnx_show(attribute->name);
    const char *constraint =
        attribute->name.size ? find_constraint(im->rule->attributes, attribute->name) : NULL;
    if (!constraint || attribute->count > PS_ONNX_LIST_MAX) {
        ps_onnx_note_unsupported(im, "%s with %s%s", op.text, constraint ? "so many " : "",
                                 name.text);
        return false;
    }
    if (*constraint++ != '=')
        return true;
    int size = (int)strcspn(constraint, " ");
    double wanted = size ? strtod(constraint, NULL) : attribute->numbers[0];
    bool holds =
        !isalpha(*constraint) || (attribute->text.size == (size_t)size &&
                                  memcmp(attribute->text.data, constraint, (size_t)size) == 0);
    for (size_t i = 0; i < attribute->count; i++)
        holds &= attribute->numbers[i] == wanted;
    if (!holds && size)
        ps_onnx_note_unsupported(im, "%s with %s other than %.*s", op.text, name.text, size,
                                 constraint);
    else if (!holds)
        ps_onnx_note_unsupported(im, "%s with unequal %s", op.text, name.text);
    return holds;
}

static const struct ps_onnx_rule *find_rule(struct ps_onnx_importer *im)
{
    const struct ps_onnx_node_proto *node = &im->node;
    if (node->domain.size > 0 && !ps_onnx_equals(node->domain, "ai.onnx")) {
        ps_onnx_note_unsupported(im, "%s of %s", ps_onnx_show(node->op).text,
                                 ps_onnx_show(node->domain).text);
        return NULL;
    }
    const char *why = "";
    for (size_t i = 0; i < PS_COUNT_OF(tables); i++) {
        for (const struct ps_onnx_rule *rule = tables[i]; rule->op; rule++) {
            if (!ps_onnx_equals(node->op, rule->op))
                continue;
            if (takes_inputs(im, rule->inputs))
                return rule;
            why = *rule->inputs == 'r' && im->in[0] && im->in[0]->kind == PS_ONNX_CONSTANT
                      ? " of a constant"
                      : " with such computed inputs";
        }
    }
    ps_onnx_note_unsupported(im, "%s%s", ps_onnx_show(node->op).text, why);
    return NULL;
}

int ps_onnx_apply_rule(struct ps_onnx_importer *im)
{
    im->rule = find_rule(im);
    bool applies = im->rule != NULL;
    for (size_t i = 0; im->rule && i < im->node.attribute_count; i++)
        applies &= check_attribute(im, &im->node.attributes[i]);
    for (size_t i = 0; i < im->node.input_count; i++)
        applies &= !im->in[i] || im->in[i]->kind != PS_ONNX_UNKNOWN;
    im->is_rejected = !applies;
    if (!applies)
        return -1;
    for (size_t i = 0; im->rule->inputs[i]; i++) {
        if (!im->in[i] || tolower(im->rule->inputs[i]) != 'l')
            continue;
        if (ps_shape_count(&im->in[i]->shape) > PS_ONNX_OPERANDS_MAX)
            return ps_onnx_reject(im, "with a list of over 256 numbers");
        if (ps_onnx_load(im, im->in[i]) < 0)
            return -1;
    }
    return im->rule->apply(im);
}
