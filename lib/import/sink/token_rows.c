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

static void gather_words(struct ps_tokens tokens, uint64_t *words, uint64_t *sizes)
{
    for (size_t i = 0; i < tokens.count; i++) {
        struct ps_span token = ps_tokens_at(tokens, i);
        memcpy(&words[i], token.data, sizeof words[i]);
        sizes[i] = token.size;
    }
}

struct ps_token_tally ps_tokens_parse_counts(struct ps_tokens tokens, int64_t *values)
{
    uint64_t words[PS_TOKEN_ROWS_MAX], sizes[PS_TOKEN_ROWS_MAX];
    gather_words(tokens, words, sizes);
    return parse_words(words, sizes, tokens.count, values);
}

PS_FOR_EACH_ISA static bool are_hash_words(const uint64_t *words, const uint64_t *sizes,
                                           size_t count)
{
    uint64_t faults = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t low_bytes = ps_id_low_bytes(words[i]) << (64 - 8 * sizes[i]) % 64;
        uint64_t has_bracket = ((words[i] | 0x20) & 0xff) == '{';
        uint64_t has_other_size = (sizes[i] - 6) >> 2 | (sizes[i] - 1) >> 3;
        faults |= sizes[i] > 0 ? low_bytes | has_bracket | has_other_size : 0;
    }
    return !faults;
}

bool ps_tokens_are_hashes(struct ps_tokens tokens)
{
    uint64_t words[PS_TOKEN_ROWS_MAX], sizes[PS_TOKEN_ROWS_MAX];
    if (tokens.first->size > 8 || tokens.first->size - 1 < 5) /* other columns fail at once */
        return false;
    gather_words(tokens, words, sizes);
    return are_hash_words(words, sizes, tokens.count);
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
