#include "eval/decimal.h"

#include <math.h>
#include <stdio.h>

enum { TEXT_SIZE = 32, PRECISION = 9 };

/* Writes the digits so that they end at `end`, and returns their start. */
static char *write_digits(char *end, uint64_t number)
{
    do {
        *--end = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return end;
}

void ps_put_decimal_count(struct ps_buffer *out, uint64_t count)
{
    char text[TEXT_SIZE], *end = text + sizeof text, *start = write_digits(end, count);
    ps_put_bytes_fast(out, start, (size_t)(end - start));
}

/* Rounds to nine digits, of which *decimal_count follow the point. Fails if the number needs an
 * exponent, or is too near a tie to tell: the product's one rounding error is below 1e-7. */
static bool round_digits(double size, uint32_t *digits, size_t *decimal_count)
{
    static const double powers[] = {1e0, 1e1, 1e2, 1e3,  1e4,  1e5, 1e6,
                                    1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    size_t count = 0;
    for (size_t i = 0; i + 1 < PS_COUNT_OF(powers); i++)
        count += size * powers[i] < powers[PRECISION - 1];
    double scaled = size * powers[count];
    if (!(scaled >= powers[PRECISION - 1] && scaled < powers[PRECISION] - 1))
        return false;
    uint32_t whole = (uint32_t)scaled;
    double rest = scaled - whole;
    *digits = whole + (rest > 0.5);
    *decimal_count = count;
    return fabs(rest - 0.5) > 1e-6;
}

void ps_put_decimal_number(struct ps_buffer *out, double number)
{
    char text[TEXT_SIZE], *end = text + sizeof text;
    uint32_t digits;
    size_t decimal_count;
    if (!round_digits(fabs(number), &digits, &decimal_count)) {
        ps_put_bytes(out, text, (size_t)snprintf(text, sizeof text, "%.9g", number));
        return;
    }
    for (; decimal_count > 0 && digits % 10 == 0; decimal_count--)
        digits /= 10;
    char *start = end;
    for (size_t i = 0; i < decimal_count; i++, digits /= 10)
        *--start = (char)('0' + digits % 10);
    if (decimal_count > 0)
        *--start = '.';
    start = write_digits(start, digits);
    if (number < 0)
        *--start = '-';
    ps_put_bytes_fast(out, start, (size_t)(end - start));
}
