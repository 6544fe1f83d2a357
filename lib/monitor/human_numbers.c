#include "monitor/human_numbers.h"

#include "base/text.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static const struct ps_human_text dash = {"-"};

PS_PRINTF(1, 2) static struct ps_human_text print(const char *format, ...)
{
    struct ps_human_text result;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    return result;
}

struct ps_human_text ps_human_duration(double seconds)
{
    if (!(seconds >= 0 && seconds < 1e15))
        return dash;
    uintmax_t total = (uintmax_t)round(seconds);
    return print("%ju:%02ju:%02ju", total / 3600, total / 60 % 60, total % 60);
}

struct ps_human_text ps_human_size(double size)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    if (!(size >= 0 && size < 1e21))
        return dash;
    size_t unit = 0;
    for (; size >= 1024 && unit + 1 < PS_COUNT_OF(units); unit++)
        size /= 1024;
    return print("%.*f %s", unit > 0 ? 1 : 0, size, units[unit]);
}

struct ps_human_text ps_human_number(double number)
{
    if (!isfinite(number))
        return dash;
    if (fabs(number) < 999.5 || fabs(number) >= 1e15)
        return print("%.4g", number);
    struct ps_human_text digits = print("%.0f", number), grouped = {""};
    size_t count = strlen(digits.text), first_digit = number < 0 ? 1 : 0, at = 0;
    for (size_t i = 0; i < count; i++) {
        if (i > first_digit && (count - i) % 3 == 0)
            grouped.text[at++] = ',';
        grouped.text[at++] = digits.text[i];
    }
    return grouped;
}

struct ps_human_text ps_human_percent(double fraction, int decimals)
{
    return fabs(fraction) < 1e6 ? print("%.*f%%", decimals, 100 * fraction) : dash;
}

struct ps_human_text ps_human_metric(const char *name, double value)
{
    return strcmp(name, "accuracy") == 0 || ps_text_ends_with(name, ".accuracy")
               ? ps_human_percent(value, 2)
               : ps_human_number(value);
}

struct ps_human_text ps_human_date(double since_1970)
{
    struct ps_human_text result = dash;
    struct tm parts;
    if (since_1970 > 0 && since_1970 < 1e11 && gmtime_r(&(time_t){(time_t)since_1970}, &parts))
        strftime(result.text, sizeof result.text, "%Y-%m-%d %H:%M UTC", &parts);
    return result;
}
