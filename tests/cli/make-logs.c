/* Writes one day of made-up click logs to standard output, as Parquet.
 *
 *     make-logs DAY COUNT
 *
 * DAY is a day of December 2026. A click depends on the user, the item, the device, the hour and
 * the position, which is logged only from day 9 on. Only a click can lead to a purchase. */
#include "base/random.h"
#include "parquet/writer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { USER_COUNT = 200, ITEM_COUNT = 100, FIRST_DAY_WITH_POSITION = 9 };
enum { NOVEMBER_30 = 20787, DAY_S = 24 * 60 * 60 }; /* the first in days since 1970 */

/* The streams of random numbers. */
enum { USER, ITEM, DEVICE, PRICE, POSITION, CLICK, BUY };

static const struct ps_parquet_column columns[] = {
    {"ts", PS_PARQUET_TIMESTAMP}, {"user", PS_PARQUET_UINT64},    {"item", PS_PARQUET_INT64},
    {"price", PS_PARQUET_DOUBLE}, {"device", PS_PARQUET_STRING},  {"click", PS_PARQUET_INT32},
    {"buy", PS_PARQUET_INT32},    {"position", PS_PARQUET_INT32},
};

static double uniform(uint64_t stream, uint64_t index)
{
    return ps_random_uniform(ps_random_draw(ps_random_draw(0, stream), index));
}

/* Low numbers are the more popular. */
static uint64_t choose(uint64_t stream, uint64_t time_us, uint64_t count)
{
    return (uint64_t)(pow(uniform(stream, time_us), 2) * (double)count);
}

static int add_row(struct ps_parquet_writer *writer, uint64_t time_us, struct ps_error *err)
{
    static const char *const devices[] = {"phone", "desktop", "tablet"};
    uint64_t user = ps_random_draw(USER, choose(USER, time_us, USER_COUNT));
    uint64_t item = ps_random_draw(ITEM, choose(ITEM, time_us, ITEM_COUNT)) % 1000000;
    uint64_t device = choose(DEVICE, time_us, PS_COUNT_OF(devices));
    double price = floor(100 * uniform(PRICE, item)) + 0.99;
    int32_t position = 1 + (int32_t)(8 * uniform(POSITION, time_us));
    double phase = 2 * M_PI * (double)(time_us / 1000000 % DAY_S) / DAY_S;
    double logit = 2 * uniform(USER, user) + 3 * uniform(ITEM, item) - 0.3 * (double)device +
                   0.5 * sin(phase) - 0.35 * position - 2;
    int32_t click = uniform(CLICK, time_us) < 1 / (1 + exp(-logit));
    int32_t buy = click && uniform(BUY, time_us) < 0.5 - price / 250;
    const struct ps_parquet_value row[] = {
        PS_PARQUET_VALUE(time_us), PS_PARQUET_VALUE(user),          PS_PARQUET_VALUE(item),
        PS_PARQUET_VALUE(price),   {ps_text_span(devices[device])}, PS_PARQUET_VALUE(click),
        PS_PARQUET_VALUE(buy),     PS_PARQUET_VALUE(position),
    };
    return ps_parquet_writer_add(writer, row, err);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    uint64_t day = strtoull(argv[1], NULL, 10), count = strtoull(argv[2], NULL, 10);
    size_t column_count = PS_COUNT_OF(columns) - (day < FIRST_DAY_WITH_POSITION ? 1 : 0);
    const struct ps_file out = {STDOUT_FILENO, "standard output"};
    struct ps_error err;
    struct ps_parquet_writer *writer = ps_parquet_writer_open(&out, columns, column_count, &err);
    int result = writer ? 0 : -1;
    for (uint64_t i = 0; result == 0 && i < count; i++)
        result = add_row(writer, ((NOVEMBER_30 + day) * count + i) * DAY_S / count * 1000000, &err);
    if (ps_parquet_writer_close(writer, result, &err) == 0)
        return 0;
    fprintf(stderr, "make-logs: %s\n", err.text);
    return 1;
}
