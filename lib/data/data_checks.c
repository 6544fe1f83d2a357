#include "data/data_checks.h"

#include "data/column.h"
#include "data/dependence.h"
#include "data/distinct_keys.h"
#include "data/field_sample.h"

#include <stdlib.h>

enum {
    RECORDS_WANTED = 1 << 14,
    KEYS_MAX = 1 << 20, /* of all fields together */
    READ_SIZE = 8 << 20,
    SECOND_LOOK_FACTOR = 16, /* for a label that seems to have one class */
    RECORDS_MIN = 200,       /* fewer records are often all different, or all alike, by chance */
    MINORITY_MIN = 20,
    FIRST_PART_DIVISOR = 8,
    FEATURE_FINDINGS_MAX = 10,
};
_Static_assert((size_t)RECORDS_WANTED <= PS_DEPENDENCE_RECORDS_MAX, "the sample must be sortable");

/* Of other records with a record's value, on average. */
static const double REPEATS_MAX = 0.25;

/* Of the loss by chance. For two equal classes this is an accuracy of about 99%, and for a target a
 * rank correlation of 0.99. */
static const double CLASS_LOSS_MAX = 0.05, TARGET_LOSS_MAX = 0.02;

enum use { UNUSED, NUMBER, CATEGORY };

struct checker {
    struct ps_texts *findings;
    struct ps_arena *arena;
    struct ps_error *err;

    struct ps_field *fields; /* the labels, and then the features */
    enum use *uses;          /* [field_count] */
    size_t label_count, field_count;

    struct ps_field_sample sample;
    uint64_t total_count;           /* of the records that were sampled from */
    struct ps_ranked_label *labels; /* [label_count] */
    struct ps_distinct_keys distinct;
    struct ps_record_order order;
    uint64_t *present; /* [sample.record_count]: the keys that are not missing */
    uint32_t *numbers; /* the same */
};

static int add_finding(struct checker *c, const char *text)
{
    return text ? ps_texts_add(c->findings, c->arena, text, c->err) : -1;
}

/* A sample weight may follow from the label, but is no input. Only it reads a missing value as 1.
 */
static bool is_sample_weight(const struct ps_numeric_input *numbers)
{
    return numbers->transform == PS_NUMERIC_IDENTITY && numbers->missing == 1;
}

static void note_uses(enum use *uses, const struct ps_feature_spec *features)
{
    for (size_t i = 0; i < features->numbers_count; i++)
        for (size_t k = 0; k < features->numbers[i].field_count; k++)
            if (!is_sample_weight(&features->numbers[i]))
                uses[features->numbers[i].fields[k]] = NUMBER;
    for (size_t i = 0; i < features->lookup_count; i++) {
        for (size_t k = 0; k < features->lookups[i].source_count; k++) {
            const struct ps_key_source *source = &features->lookups[i].sources[k];
            bool is_bucketed = source->digit_count > 0 || source->edge_count > 0 || source->time;
            uses[source->field] = PS_MAX(uses[source->field], is_bucketed ? NUMBER : CATEGORY);
        }
    }
}

static int choose_fields(struct checker *c, const struct ps_data_checks *checks)
{
    const struct ps_schema *schema = checks->schema;
    enum use *uses = ps_arena_allocate(c->arena, schema->field_count, sizeof *uses, c->err);
    c->uses = ps_arena_allocate(c->arena, schema->field_count, sizeof *c->uses, c->err);
    c->fields = ps_arena_allocate(c->arena, schema->field_count, sizeof *c->fields, c->err);
    if (!uses || !c->uses || !c->fields)
        return -1;
    note_uses(uses, checks->features);
    for (size_t f = 0; f < schema->field_count; f++)
        if (schema->fields[f].role != PS_FIELD_FEATURE &&
            ps_field_can_be_sampled(&schema->fields[f]))
            c->fields[c->field_count++] = schema->fields[f];
    c->label_count = c->field_count;
    for (size_t f = 0; f < schema->field_count; f++) {
        const struct ps_field *field = &schema->fields[f];
        if (field->role == PS_FIELD_FEATURE && uses[f] && ps_field_can_be_sampled(field)) {
            c->uses[c->field_count] = uses[f];
            c->fields[c->field_count++] = *field;
        }
    }
    return 0;
}

static bool is_constant(const uint64_t *keys, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (keys[i] != keys[0])
            return false;
    return true;
}

static int report_constant(struct checker *c, const struct ps_field *label, const char *set,
                           const struct ps_field_sample *sample, uint64_t total_count)
{
    struct ps_error text = {0}; /* serves as a string builder */
    double value = ps_field_sample_number(label, sample->keys[0]);
    if (label->role == PS_FIELD_TARGET)
        ps_error_append(&text, "the target `%s` has only one value, %g,", label->name, value);
    else if (label->class_names && value < (double)label->class_count)
        ps_error_append(&text, "the label `%s` has only one class, `%.60s`,", label->name,
                        label->class_names[(size_t)value]);
    else
        ps_error_append(&text, "the label `%s` has only one class, %.0f,", label->name, value);
    if (sample->record_count < total_count)
        ps_error_append(&text, " in a sample of %zu of", sample->record_count);
    else
        ps_error_append(&text, " in");
    return add_finding(
        c, ps_arena_print(c->arena, c->err,
                          "%s the %ju %s records; check how they were labelled and split",
                          text.text, (uintmax_t)total_count, set));
}

/* A class may be rare, so a label that seems constant is looked at again in a larger sample. */
static int check_constant(struct checker *c, struct ps_dataset *data, const char *set,
                          const struct ps_field *label, const uint64_t *keys, size_t count)
{
    if (!is_constant(keys, count))
        return 0;
    uint64_t total_count = ps_catalog_record_count(ps_dataset_catalog(data));
    struct ps_sample_limits limits = {KEYS_MAX, (uint64_t)SECOND_LOOK_FACTOR * READ_SIZE};
    struct ps_field_sample sample;
    int result = ps_field_sample_take(&sample, data, label, 1, limits, c->err);
    if (result == 0 && sample.record_count >= PS_MAX(PS_MIN(RECORDS_MIN, total_count), 2) &&
        is_constant(sample.keys, sample.record_count))
        result = report_constant(c, label, set, &sample, total_count);
    free(sample.keys);
    return result;
}

/* Replaces the sample by one of the first `field_count` fields, and checks its labels. */
static int sample_labels(struct checker *c, struct ps_dataset *data, const char *set,
                         size_t field_count, uint64_t read_size)
{
    if (field_count == 0)
        return 0;
    struct ps_sample_limits limits = {PS_MIN(RECORDS_WANTED, KEYS_MAX / field_count), read_size};
    free(c->sample.keys);
    c->total_count = ps_catalog_record_count(ps_dataset_catalog(data));
    if (ps_field_sample_take(&c->sample, data, c->fields, field_count, limits, c->err) < 0)
        return -1;
    for (size_t i = 0; i < c->label_count; i++)
        if (check_constant(c, data, set, &c->fields[i], ps_field_sample_keys(&c->sample, i),
                           c->sample.record_count) < 0)
            return -1;
    return 0;
}

/* In a small sample of much data even a user's id seldom repeats, so the repeats are scaled up to
 * the whole, with three added for those that chance may have hidden. */
static int check_unique(struct checker *c, size_t f)
{
    const uint64_t *keys = ps_field_sample_keys(&c->sample, f);
    size_t count = 0, sampled_count = c->sample.record_count;
    for (size_t i = 0; i < sampled_count; i++)
        if (keys[i] != PS_SAMPLE_MISSING)
            c->present[count++] = keys[i];
    if (c->uses[f] != CATEGORY || ps_field_is_list(&c->fields[f]) || 2 * count < sampled_count)
        return 0;
    if (ps_distinct_keys_reset(&c->distinct, count, c->err) < 0)
        return -1;
    ps_distinct_keys_add(&c->distinct, c->present, count, c->numbers);
    size_t repeat_count = count - c->distinct.count;
    double scale = (double)c->total_count / (double)sampled_count;
    double repeats = 2 * (double)(repeat_count + 3) * scale / (double)count;
    if (repeats > REPEATS_MAX && (repeat_count > 0 || count < RECORDS_WANTED))
        return 0;
    return add_finding(
        c, ps_arena_print(
               c->arena, c->err,
               "`%s` is nearly unique, with %zu values in %zu%s records, so the model can "
               "only memorize it and will overfit; leave it out, as with --set 'exclude=%s'",
               c->fields[f].name, c->distinct.count, count, scale > 1 ? " sampled" : "",
               c->fields[f].name));
}

/* The first label that the field predicts in that many of the records, or label_count. */
static size_t find_predicted(struct checker *c, size_t f, size_t record_count)
{
    ps_record_order_sort(&c->order, ps_field_sample_keys(&c->sample, f), record_count);
    for (size_t i = 0; i < c->label_count; i++) {
        const struct ps_ranked_label *label = &c->labels[i];
        double loss_max = label->is_class ? CLASS_LOSS_MAX : TARGET_LOSS_MAX;
        if (label->minority_count >= MINORITY_MIN &&
            ps_dependence_loss(label, &c->order) <= loss_max)
            return i;
    }
    return c->label_count;
}

/* Most fields exceed the loss within a small part of the sample, which saves sorting the rest. */
static int check_leakage(struct checker *c, size_t f)
{
    size_t count = c->sample.record_count;
    if (find_predicted(c, f, count / FIRST_PART_DIVISOR) == c->label_count)
        return 0;
    size_t i = find_predicted(c, f, count);
    if (i == c->label_count)
        return 0;
    return add_finding(
        c, ps_arena_print(c->arena, c->err,
                          "`%s` alone predicts the %s `%s` almost perfectly, which suggests "
                          "leakage; unless it is known at prediction time, leave it out, as with "
                          "--set 'exclude=%s'",
                          c->fields[f].name, c->labels[i].is_class ? "label" : "target",
                          c->fields[i].name, c->fields[f].name));
}

static int check_features(struct checker *c)
{
    size_t count = c->sample.record_count, limit = c->findings->count + FEATURE_FINDINGS_MAX;
    if (count < RECORDS_MIN || c->field_count == c->label_count)
        return 0;
    c->present = ps_allocate(count, sizeof *c->present, c->err);
    c->numbers = ps_allocate(count, sizeof *c->numbers, c->err);
    c->labels = ps_allocate(c->label_count, sizeof *c->labels, c->err);
    if (!c->present || !c->numbers || !c->labels ||
        ps_record_order_init(&c->order, count, c->err) < 0)
        return -1;
    for (size_t i = 0; i < c->label_count; i++)
        if (ps_ranked_label_init(&c->labels[i], ps_field_sample_keys(&c->sample, i),
                                 c->fields[i].role == PS_FIELD_LABEL, &c->order, c->err) < 0)
            return -1;
    for (size_t f = c->label_count; f < c->field_count && c->findings->count < limit; f++) {
        size_t finding_count = c->findings->count;
        if (check_unique(c, f) < 0 ||
            (c->findings->count == finding_count && check_leakage(c, f) < 0))
            return -1;
    }
    return 0;
}

int ps_data_checks_run(const struct ps_data_checks *checks, struct ps_texts *findings,
                       struct ps_arena *arena, struct ps_error *err)
{
    struct checker c = {.findings = findings, .arena = arena, .err = err};
    int result = choose_fields(&c, checks);
    /* Labels alone need no more than a glance, unless they seem constant. */
    uint64_t glance_size = READ_SIZE / SECOND_LOOK_FACTOR;
    if (result == 0 && checks->train)
        result = sample_labels(&c, checks->train, "training", c.field_count,
                               c.field_count > c.label_count ? READ_SIZE : glance_size);
    if (result == 0)
        result = check_features(&c);
    if (result == 0 && checks->valid)
        result = sample_labels(&c, checks->valid, "validation", c.label_count, glance_size);
    for (size_t i = 0; c.labels && i < c.label_count; i++)
        free(c.labels[i].ranks);
    free(c.labels);
    free(c.present);
    ps_record_order_free(&c.order);
    free(c.numbers);
    free(c.sample.keys);
    ps_distinct_keys_free(&c.distinct);
    return result;
}
