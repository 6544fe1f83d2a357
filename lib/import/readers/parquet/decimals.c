#include "import/readers/parquet/decimals.h"

#include "import/parse/number.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { LIMB_COUNT = 8, LIMB_SIZE = 4, NARROW_DIGITS_MAX = 18, EXACT_POWER_MAX = 22 };

void ps_scaled_from_integer(struct ps_scaled_integer *out, int64_t unscaled, int scale)
{
    for (; scale > 0 && unscaled % 10 == 0; scale--)
        unscaled /= 10;
    out->scale = scale;
    out->narrow = unscaled;
    out->is_wide = unscaled == PS_MISSING_I64;
    if (out->is_wide)
        snprintf(out->digits, sizeof out->digits, "%" PRId64, unscaled);
}

/* The absolute value, with its lowest limb first. */
static void load_magnitude(uint32_t *limbs, struct ps_span bytes, bool is_negative)
{
    unsigned carry = is_negative;
    for (size_t i = 0; i < (size_t)LIMB_COUNT * LIMB_SIZE; i++) {
        unsigned byte = i < bytes.size ? bytes.data[bytes.size - 1 - i] ^ (is_negative * 0xffU) : 0;
        limbs[i / LIMB_SIZE] |= ((byte + carry) & 0xff) << 8 * (i % LIMB_SIZE);
        carry = (byte + carry) >> 8;
    }
}

/* Writes the digits of a magnitude above 0 so that they end at `end`, and returns their start. */
static char *spell_magnitude(uint32_t *limbs, char *end)
{
    for (size_t count = LIMB_COUNT; count > 0;) {
        uint64_t rest = 0;
        for (size_t i = count; i-- > 0;) {
            rest = rest << 32 | limbs[i];
            limbs[i] = (uint32_t)(rest / 1000000000);
            rest %= 1000000000;
        }
        while (count > 0 && limbs[count - 1] == 0)
            count--;
        for (int i = 0; i < 9 && (count > 0 || rest > 0); i++, rest /= 10)
            *--end = (char)('0' + rest % 10);
    }
    return end;
}

bool ps_scaled_from_bytes(struct ps_scaled_integer *out, struct ps_span bytes, int scale)
{
    while (bytes.size > 1 && bytes.data[0] == (bytes.data[1] < 0x80 ? 0 : 0xff))
        bytes = ps_string_from(bytes, 1);
    if (bytes.size == 0 || bytes.size > (size_t)LIMB_COUNT * LIMB_SIZE)
        return false;
    bool is_negative = bytes.data[0] >= 0x80;
    if (bytes.size <= sizeof(int64_t)) {
        uint64_t bits = is_negative ? UINT64_MAX : 0;
        for (size_t i = 0; i < bytes.size; i++)
            bits = bits << 8 | bytes.data[i];
        ps_scaled_from_integer(out, (int64_t)bits, scale);
        return true;
    }
    uint32_t limbs[LIMB_COUNT] = {0};
    char text[PS_SCALED_DIGITS_SIZE], *end = text + sizeof text;
    load_magnitude(limbs, bytes, is_negative);
    const char *start = spell_magnitude(limbs, end);
    for (; scale > 0 && end[-1] == '0'; scale--)
        end--;
    out->digits[0] = '-';
    *(char *)mempcpy(out->digits + is_negative, start, (size_t)(end - start)) = '\0';
    out->scale = scale;
    out->is_wide = end - start > NARROW_DIGITS_MAX;
    out->narrow = out->is_wide ? 0 : strtoll(out->digits, NULL, 10);
    return true;
}

double ps_scaled_to_double(const struct ps_scaled_integer *value)
{
    /* One division of two exact doubles is rounded correctly. */
    if (!value->is_wide && imaxabs(value->narrow) <= PS_F64_INTEGER_MAX &&
        value->scale <= EXACT_POWER_MAX) {
        double power = 1;
        for (int i = 0; i < value->scale; i++)
            power *= 10;
        return (double)value->narrow / power;
    }
    char text[PS_SCALED_DIGITS_SIZE + 16];
    if (value->is_wide)
        snprintf(text, sizeof text, "%se-%d", value->digits, value->scale);
    else
        snprintf(text, sizeof text, "%" PRId64 "e-%d", value->narrow, value->scale);
    return strtod(text, NULL);
}
