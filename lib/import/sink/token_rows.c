#include "import/sink/token_rows.h"

#include "import/parse/number.h"

/* The compiler vectorises this loop, as it has no branch. */
PS_FOR_EACH_ISA static struct ps_token_tally parse_words(const uint64_t *restrict words,
                                                         const uint64_t *restrict sizes,
                                                         size_t count, int64_t *restrict values)
{
    uint64_t empty_count = 0, other_count = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t value = ps_number_of_word(words[i], sizes[i]);
        empty_count += sizes[i] == 0;
        other_count += value < 0;
        values[i] = sizes[i] == 0 ? PS_MISSING_I64 : value;
    }
    return (struct ps_token_tally){.empty_count = empty_count,
                                   .other_count = other_count - empty_count};
}

struct ps_token_tally ps_tokens_parse_counts(struct ps_tokens tokens, int64_t *values)
{
    uint64_t words[PS_TOKEN_ROWS_MAX], sizes[PS_TOKEN_ROWS_MAX];
    for (size_t i = 0; i < tokens.count; i++) {
        struct ps_span token = ps_tokens_at(tokens, i);
        memcpy(&words[i], token.data, sizeof words[i]);
        sizes[i] = token.size;
    }
    return parse_words(words, sizes, tokens.count, values);
}

size_t ps_tokens_append(struct ps_tokens tokens, struct ps_buffer *bytes, struct ps_buffer *ends)
{
    size_t end = bytes->size, empty_count = 0;
    uint32_t *out = (uint32_t *)ps_buffer_extend(ends, tokens.count * sizeof *out);
    /* Short tokens are copied with their padding, which the next token overwrites. */
    if (!out || !ps_buffer_extend(bytes, tokens.count * PS_TOKEN_PADDING))
        return 0;
    uint8_t *data = bytes->data;
    for (size_t i = 0; i < tokens.count; i++) {
        struct ps_span token = ps_tokens_at(tokens, i);
        if (token.size <= PS_TOKEN_PADDING) {
            memcpy(data + end, token.data, PS_TOKEN_PADDING);
        } else {
            if (!ps_buffer_extend(bytes, token.size))
                return 0;
            data = bytes->data;
            memcpy(data + end, token.data, token.size);
        }
        end += token.size;
        empty_count += token.size == 0;
        out[i] = (uint32_t)end;
    }
    bytes->size = end;
    return empty_count;
}
