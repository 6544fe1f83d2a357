/* Numbers that a model computes from a count of its fields, as in sum(x, 0) / sqrt(count(keys)).
 * A new feature would change them, and so what the old weights compute. The model therefore lists
 * them, and takes their earlier values from parameters that a warm start adds (model/widening.h).
 */
#include "model/interpreter_state.h"

#include "base/text.h"

static int keep(struct ps_builder *b, struct ps_counted_number counted, double *number)
{
    if (!counted.key)
        return -1;
    const char *kept = ps_settings_find(&b->source->parameters, counted.key);
    if (kept && !ps_text_to_double(kept, number))
        return ps_fail(b->err, "--set %s=%s: it must be a number", counted.key, kept);
    counted.value = *number;
    b->step_count += b->source->parameters.count / 16;
    return PS_ARENA_APPEND(b->arena, b->model->counted, b->model->counted_count, counted, b->err);
}

int ps_builder_keep_parameter(struct ps_builder *b, const char *name, double *number)
{
    const char *key = ps_arena_print(b->arena, b->err, PS_KEPT_PREFIX "%s", name);
    return keep(b, (struct ps_counted_number){key, .neutral = *number}, number);
}

/* The key goes by the statement's text and scope, so that it survives edits elsewhere. */
int ps_builder_keep_operand(struct ps_builder *b, ps_value_id tensor, double neutral,
                            double *number)
{
    uint64_t place = ps_random_key(0, b->scope);
    for (const struct ps_token *token = b->statement;
         token->kind != PS_TOKEN_LINE_END && token->kind != PS_TOKEN_END; token++, b->step_count++)
        place = ps_random_key(place, token->text);
    int64_t added;
    for (size_t count = b->counted_places.count;; place++, b->step_count++) {
        added = ps_dictionary_add(&b->counted_places,
                                  (struct ps_span){(const uint8_t *)&place, sizeof place}, b->err);
        if (added < 0 || (size_t)added == count)
            break;
    }
    const char *key = added < 0 ? NULL
                                : ps_arena_print(b->arena, b->err, PS_KEPT_PREFIX "%012jx",
                                                 (uintmax_t)(place & 0xffffffffffff));
    return keep(b, (struct ps_counted_number){key, .operand = tensor, .neutral = neutral}, number);
}
