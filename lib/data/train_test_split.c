#include "data/train_test_split.h"

#include "base/random.h"

#include <math.h>
#include <stdlib.h>

enum { STRATA_MAX = 1 << 24, KEY_SIZE_MAX = 16 };

/* A long value is known by two checksums, so that memory does not grow with its size. */
static struct ps_span key_of(const struct ps_split *s, const struct ps_span *values,
                             uint64_t digest[2])
{
    struct ps_span value = s->config.field ? values[s->field] : ps_text_span("");
    if (value.size < KEY_SIZE_MAX)
        return value;
    digest[0] = ps_checksum(value, 0);
    digest[1] = ps_checksum(value, 1);
    return (struct ps_span){(const uint8_t *)digest, KEY_SIZE_MAX};
}

static int count_strata(struct ps_split *s, struct ps_shard_concat *input, struct ps_error *err)
{
    uint64_t digest[2];
    int found = ps_shard_concat_next(input, err);
    for (; found > 0; found = ps_shard_concat_next(input, err), s->record_count++) {
        int64_t number = ps_dictionary_add(&s->keys, key_of(s, input->values, digest), err);
        if (number == STRATA_MAX)
            return ps_fail(err, "`%s` has more than %d distinct values, which is the limit",
                           s->config.field, STRATA_MAX);
        if (number < 0 ||
            ps_grow(&s->strata, &s->capacity, s->keys.count, sizeof *s->strata, err) < 0)
            return -1;
        s->strata[number].count++;
    }
    return found;
}

/* Rounding the running total gives each stratum its share to within a record, and all their sum. */
static void set_quotas(struct ps_split *s, uint64_t wanted)
{
    uint64_t key = ps_random_key(s->config.seed, "strata"), passed = 0;
    for (size_t i = 0; i < s->keys.count; i++) {
        struct ps_stratum *stratum = &s->strata[ps_random_permute(key, s->keys.count, i)];
        passed += stratum->count;
        if (!s->config.keeps_groups)
            stratum->quota =
                (uint64_t)roundl((long double)wanted * passed / s->record_count) - s->chosen_count;
        else if (2 * s->chosen_count + stratum->count <= 2 * wanted) /* that comes no further off */
            stratum->quota = stratum->count;
        s->chosen_count += stratum->quota;
    }
}

int ps_split_open(struct ps_split *s, struct ps_split_config config, struct ps_shard_concat *input,
                  struct ps_error *err)
{
    *s = (struct ps_split){.config = config};
    if (config.field && ps_schema_find_given(&input->schema, config.field, &s->field, err) < 0)
        return -1;
    if (count_strata(s, input, err) < 0)
        return -1;
    if (config.count > s->record_count)
        return ps_fail(err, "--count is %ju, and there are only %ju records",
                       (uintmax_t)config.count, (uintmax_t)s->record_count);
    set_quotas(s, config.count ? config.count
                               : (uint64_t)round(config.fraction * (double)s->record_count));
    return ps_shard_concat_rewind(input, err);
}

void ps_split_close(struct ps_split *s)
{
    ps_dictionary_free(&s->keys);
    free(s->strata);
}

int ps_split_next(struct ps_split *s, const struct ps_span *values, struct ps_error *err)
{
    uint64_t digest[2];
    int64_t number = ps_dictionary_find(&s->keys, key_of(s, values, digest));
    struct ps_stratum *stratum = number < 0 ? NULL : &s->strata[number];
    if (!stratum || stratum->seen_count == stratum->count)
        return ps_fail(err, "the input has changed while it was read");
    uint64_t position = stratum->seen_count++;
    if (stratum->quota == 0 || stratum->quota == stratum->count)
        return stratum->quota > 0;
    uint64_t key = ps_random_draw(ps_random_key(s->config.seed, "split"), (uint64_t)number);
    return ps_random_permute(key, stratum->count, position) < stratum->quota;
}
