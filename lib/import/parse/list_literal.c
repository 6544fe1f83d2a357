#include "import/parse/list_literal.h"

#include "base/canonical_id.h"
#include "import/parse/number.h"

#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

struct parser {
    struct ps_list_literal *list;
    const uint8_t *at, *end;
    bool takes_bare_texts, has_texts;
    size_t item_count;
    char bare_stops[4]; /* a comma, and the list's brackets */
};

static inline bool take(struct parser *p, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(p->end - p->at) < size || memcmp(p->at, text, size) != 0)
        return false;
    p->at += size;
    return true;
}

/* For constant bytes, the loop becomes a few comparisons. */
static inline bool is_at(const struct parser *p, const char *bytes)
{
    bool is_found = false;
    for (size_t i = 0, count = strlen(bytes); p->at < p->end && i < count; i++)
        is_found |= *p->at == (uint8_t)bytes[i];
    return is_found;
}

static bool is_at_byte(const struct parser *p, char byte)
{
    return p->at < p->end && *p->at == (uint8_t)byte;
}

static inline bool skip_spaces(struct parser *p)
{
    const uint8_t *start = p->at;
    while (is_at(p, " \t\n"))
        p->at++;
    return p->at > start;
}

static bool take_hex(struct parser *p, size_t digit_count, uint32_t *code)
{
    char digits[9] = "";
    for (size_t i = 0; i < digit_count; i++) {
        if (p->at == p->end || !isxdigit(*p->at))
            return false;
        digits[i] = (char)*p->at++;
    }
    *code = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

/* Takes what follows a backslash, as Python and JSON write escapes. */
static bool take_escape(struct parser *p, uint32_t *code)
{
    static const char letters[] = "\\'\"/bfnrt", meanings[] = "\\'\"/\b\f\n\r\t";
    if (is_at(p, letters)) {
        *code = (uint8_t)meanings[strchr(letters, *p->at++) - letters];
        return true;
    }
    if (take(p, "x"))
        return take_hex(p, 2, code);
    if (take(p, "U"))
        return take_hex(p, 8, code);
    if (!take(p, "u") || !take_hex(p, 4, code))
        return false;
    if (*code < 0xd800 || *code >= 0xdc00)
        return true;
    uint32_t low; /* JSON spells a character beyond 16 bits as a surrogate pair */
    if (!take(p, "\\u") || !take_hex(p, 4, &low) || low < 0xdc00 || low >= 0xe000)
        return false;
    *code = 0x10000 + ((*code - 0xd800) << 10) + (low - 0xdc00);
    return true;
}

static bool take_quoted(struct parser *p)
{
    struct ps_buffer *items = &p->list->items;
    uint8_t quote = *p->at++;
    ps_put_u32(items, 0); /* room for the size */
    size_t start = items->size;
    while (p->at < p->end && *p->at != quote) {
        uint32_t code;
        uint8_t bytes[4];
        if (!take(p, "\\"))
            ps_put_bytes_fast(items, p->at++, 1);
        else if (take_escape(p, &code) && utf8proc_codepoint_valid((int32_t)code))
            ps_put_bytes(items, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
        else
            return false;
    }
    if (p->at == p->end)
        return false;
    p->at++;
    p->has_texts = true;
    if (!items->failed)
        ps_store_integer(items->data + start - 4, items->size - start, 4);
    return true;
}

static bool take_bare(struct parser *p)
{
    const uint8_t *start = p->at;
    while (p->at < p->end &&
           (*p->at - (unsigned)'0' <= 9 ||
            !(p->takes_bare_texts ? is_at(p, p->bare_stops) : is_at(p, ", \t\n[](){}"))))
        p->at++;
    struct ps_span token = ps_string_trim(ps_string_between(start, p->at));
    bool is_number = ps_number_parse_count(token, &(int64_t){0}) ||
                     ps_number_parse_plain(token, &(struct ps_number){0});
    if (!is_number && PS_STARTS_WITH(token, "np.") &&
        token.data[token.size - 1] == '_') /* np.True_ */
        token = (struct ps_span){token.data + 3, token.size - 4};
    if (!is_number && ps_string_is_one_of(token, "None null nan <NA>")) {
        token.size = 0;
    } else if (!is_number && !ps_id_to_boolean(token, &(bool){0}) &&
               !ps_number_parse_plain(token, &(struct ps_number){0})) {
        if (!p->takes_bare_texts)
            return false;
        p->has_texts = true;
    }
    ps_put_bytes_fast(&p->list->items, &(uint32_t){(uint32_t)token.size}, sizeof(uint32_t));
    ps_put_bytes_fast(&p->list->items, token.data, token.size);
    return true;
}

/* NumPy 2 shows the scalars in a Python list as np.int64(1). */
static bool take_wrapper(struct parser *p)
{
    const uint8_t *start = p->at;
    if (take(p, "np.")) {
        while (p->at < p->end && (isalnum(*p->at) || *p->at == '_'))
            p->at++;
        if (take(p, "("))
            return true;
    }
    p->at = start;
    return false;
}

static bool take_item(struct parser *p)
{
    bool is_wrapped = take_wrapper(p);
    p->item_count++;
    if (p->end - p->at > 1 && *p->at == 'u' && (p->at[1] == '\'' || p->at[1] == '"'))
        p->at++; /* Python 2 */
    bool is_taken = is_at(p, "'\"") ? take_quoted(p) : take_bare(p);
    return is_taken && (!is_wrapped || take(p, ")"));
}

static bool take_list(struct parser *p, size_t depth);

/* All items lie at one depth, which the first item sets as the rank. */
static bool take_element(struct parser *p, size_t depth)
{
    struct ps_shape *shape = &p->list->shape;
    if (is_at(p, "[({") && !p->takes_bare_texts)
        return depth < PS_RANK_MAX && take_list(p, depth);
    if (p->item_count == 0)
        shape->rank = depth;
    return shape->rank == depth && take_item(p);
}

static bool take_list(struct parser *p, size_t depth)
{
    static const char openers[] = "[({", closers[] = "])}";
    char opener = (char)*p->at++, closer = closers[strchr(openers, opener) - openers];
    memcpy(p->bare_stops, (char[]){',', opener, closer}, 3);
    size_t count = 0;
    bool has_commas = false, has_bare_spaces = false, is_spaced = true;
    for (skip_spaces(p); !is_at_byte(p, closer); count++) {
        if (!take_element(p, depth + 1))
            return false;
        bool has_space = skip_spaces(p);
        if (take(p, ",")) {
            has_commas = true;
            is_spaced &= skip_spaces(p) || is_at_byte(p, closer);
        } else if (!is_at_byte(p, closer)) {
            if (!has_space)
                return false;
            has_bare_spaces = true;
        }
    }
    p->at++;
    /* Accountants write (5) and (1,234) for negative numbers. */
    if ((has_commas && has_bare_spaces) ||
        (closer == ')' && count > 0 && !(has_commas && (is_spaced || p->has_texts))))
        return false;
    size_t *size = &p->list->shape.sizes[depth];
    if (depth > 0 && (count == 0 || (*size && *size != count)))
        return false;
    *size = count;
    return true;
}

static bool parse(struct parser *p)
{
    p->list->shape = (struct ps_shape){.rank = 1};
    p->list->items.size = 0;
    bool is_taken = take(p, "set()") || (is_at(p, "[({") && take_list(p, 0));
    return is_taken && p->at == p->end && (!p->has_texts || p->list->shape.rank == 1);
}

bool ps_list_literal_read(struct ps_list_literal *list, struct ps_span text, bool takes_bare_texts)
{
    if (!ps_list_literal_may_be(text))
        return false;
    const struct parser start = {.list = list, .at = text.data, .end = text.data + text.size};
    struct parser p = start;
    bool is_list = parse(&p);
    if (!is_list && takes_bare_texts) {
        p = start;
        p.takes_bare_texts = true;
        is_list = parse(&p);
    }
    enum ps_cell_kind kind = p.has_texts || p.item_count == 0 ? PS_CELL_STRINGS : PS_CELL_NUMERALS;
    list->cell =
        (struct ps_cell){kind, .bytes = ps_buffer_span(&list->items), .shape = &list->shape};
    return is_list && !list->items.failed;
}
