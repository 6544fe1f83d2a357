#include "import/sink/cell_batch.h"

#include "base/canonical_id.h"
#include "import/parse/list_literal.h"
#include "import/parse/strings.h"
#include "import/sink/token_rows.h"

#include <math.h>

struct ps_cell ps_cell_vector_at(const struct ps_cell_vector *vector, size_t row)
{
    if (vector->layout == PS_VECTOR_CELLS)
        return ((const struct ps_cell *)vector->items)[row];
    struct ps_cell cell = vector->cell;
    bool is_missing = false;
    if (vector->layout == PS_VECTOR_SPANS) {
        cell.bytes = ps_cell_vector_span(vector, row);
        is_missing = cell.bytes.size == 0;
    } else if (vector->layout == PS_VECTOR_NUMBERS) {
        size_t size = ps_dtype_size(cell.dtype);
        cell.bytes = (struct ps_span){(const uint8_t *)vector->items + row * size, size};
        is_missing = isnan(ps_dtype_read(cell.dtype, vector->items, row));
    }
    return is_missing ? (struct ps_cell){.kind = PS_CELL_ABSENT} : cell;
}

struct ps_span ps_vector_empty_span(void)
{
    static const uint8_t padding[PS_TOKEN_PADDING];
    return (struct ps_span){padding, 0};
}

int ps_vector_dictionary_make(struct ps_vector_dictionary *dictionary, struct ps_buffer *buffer,
                              struct ps_error *err)
{
    struct ps_span empty = ps_vector_empty_span();
    ps_put_bytes(buffer, &empty, sizeof empty);
    size_t count = buffer->size / sizeof empty, slot_size = 1;
    for (size_t i = 0; i < count; i++)
        slot_size = PS_MAX(slot_size, 1 + ((const struct ps_span *)buffer->data)[i].size);
    const struct ps_span *spans = (const struct ps_span *)buffer->data;
    *dictionary = (struct ps_vector_dictionary){.count = count, .spans = spans};
    if (buffer->failed || slot_size > PS_SLOT_SIZE_MAX)
        return ps_buffer_check(buffer, err);
    struct ps_buffer room = {0};
    uint8_t *slots = ps_buffer_extend(&room, count * slot_size + PS_TOKEN_PADDING);
    if (!slots)
        return ps_fail(err, "out of memory");
    for (size_t i = 0; i < count; i++) { /* the next slot overwrites what is too much */
        memcpy(slots + i * slot_size, spans[i].data, PS_SLOT_SIZE_MAX);
        slots[(i + 1) * slot_size - 1] = (uint8_t)spans[i].size;
    }
    ps_buffer_free(buffer);
    *buffer = room;
    *dictionary =
        (struct ps_vector_dictionary){.count = count, .slots = slots, .slot_size = slot_size};
    return 0;
}

/* Whether each byte is from 1 to 127. */
static bool is_ascii(struct ps_span text)
{
    uint64_t faults = 0, word;
    for (size_t at = 0; at < text.size; at += sizeof word) {
        memcpy(&word, text.data + at, sizeof word);
        size_t padding_size = sizeof word - PS_MIN(text.size - at, sizeof word);
        faults |= ((word | (word - 0x0101010101010101U)) & 0x8080808080808080U) << 8 * padding_size;
    }
    return !faults;
}

bool ps_texts_are_plain(const struct ps_span *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((!is_ascii(texts[i]) && !ps_string_is_utf8(texts[i])) ||
            ps_list_literal_may_be(texts[i]) || !ps_id_is_canonical(texts[i]))
            return false;
    return true;
}

size_t ps_vector_repeats_find(struct ps_vector_repeats *repeats,
                              const struct ps_cell_vector *vector, size_t row)
{
    uint64_t key;
    if (vector->dictionary.count > 0 ||
        (vector->layout == PS_VECTOR_NUMBERS && vector->cell.dtype == PS_F32))
        key = ((const uint32_t *)vector->items)[row];
    else if (vector->layout == PS_VECTOR_NUMBERS)
        key = ((const uint64_t *)vector->items)[row];
    else
        return vector->layout == PS_VECTOR_ABSENT || vector->layout == PS_VECTOR_CONSTANT ? 0 : row;
    size_t slot = key * 0x9e3779b97f4a7c15U >> 56;
    if (repeats->recent[slot].end == 0 || repeats->recent[slot].key != key) {
        repeats->recent[slot].key = key;
        repeats->recent[slot].end = row + 1;
    }
    return repeats->recent[slot].end - 1;
}
