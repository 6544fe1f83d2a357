#include "data/usage_inference.h"

#include "data/loader.h"

#include <math.h>
#include <stdlib.h>

/* The sample is runs of consecutive records from all over the data, as a record costs its chunk. */
enum { RUN_COUNT = 16, RUN_SIZE_MAX = 1024, SAMPLE_VALUES_MAX = 1 << 21 };

/* A category needs about this many records to learn a weight of its own. */
enum { RARE_RECORDS = 30 };
#define RARE_SHARE_MIN 0.02
#define SKEWNESS_MIN 2.0

/* Fewer values than this show no pattern. */
enum { ID_DISTINCT_MIN = 32 };

/* In much larger data, what the sample cannot show may still be worth learning. */
enum { AMOUNT_WEIGHT_MAX = 8 };

/* A distinct value of the sample. */
struct bin {
    double value;
    size_t count;
    double label_sum, label_squares;
};

struct histogram {
    struct bin *bins; /* by increasing value */
    size_t bin_count, total;
};

/* A total order, so that sums do not depend on the sorting algorithm. */
static int compare_records(const void *a, const void *b)
{
    const struct ps_usage_record *x = a, *y = b;
    if (x->value != y->value)
        return x->value < y->value ? -1 : 1;
    return (x->label > y->label) - (x->label < y->label);
}

static void count_values(struct histogram *h, struct ps_usage_record *records)
{
    qsort(records, h->total, sizeof *records, compare_records);
    for (size_t i = 0; i < h->total; i++) {
        if (i == 0 || records[i].value != records[i - 1].value)
            h->bins[h->bin_count++].value = records[i].value;
        struct bin *bin = &h->bins[h->bin_count - 1];
        bin->count++;
        bin->label_sum += records[i].label;
        bin->label_squares += records[i].label * records[i].label;
    }
}

static bool is_skewed(const struct histogram *h)
{
    double mean = 0, squares = 0, cubes = 0, total = (double)h->total;
    const struct bin *end = h->bins + h->bin_count;
    for (const struct bin *bin = h->bins; bin < end; bin++)
        mean += bin->value * ((double)bin->count / total);
    for (const struct bin *bin = h->bins; bin < end; bin++) {
        double distance = bin->value - mean, square = distance * distance * (double)bin->count;
        squares += square / total;
        cubes += square * distance / total;
    }
    return h->bin_count > 2 && fabs(cubes) > SKEWNESS_MIN * squares * sqrt(squares);
}

/* A value that the sample has once may be as rare as any, however large the data. */
static bool has_rare_values(const struct histogram *h, double weight)
{
    size_t rare_count = 0;
    for (const struct bin *bin = h->bins; bin < h->bins + h->bin_count; bin++)
        if (bin->count == 1 || (double)bin->count * weight < RARE_RECORDS)
            rare_count += bin->count;
    return (double)rare_count > RARE_SHARE_MIN * (double)h->total;
}

/* Kolmogorov and Smirnov's test of the distinct values, with some tolerance. */
static bool is_spread_evenly(const struct histogram *h)
{
    double count = (double)h->bin_count, first = h->bins[0].value;
    double range = h->bins[h->bin_count - 1].value - first;
    for (size_t i = 0; i < h->bin_count; i++)
        if (fabs((h->bins[i].value - first) / range - (double)i / count) > 0.05 + 2 / sqrt(count))
            return false;
    return true;
}

/* Whether some values are far more frequent than others, and a value's frequency says nothing about
 * its neighbour's. The root of a count varies by at most 0.3 through chance alone. */
static bool has_erratic_frequencies(const struct histogram *h)
{
    double count = (double)h->bin_count, mean = 0, variance = 0, covariance = 0;
    for (size_t i = 0; i < h->bin_count; i++)
        mean += sqrt((double)h->bins[i].count) / count;
    double previous = 0;
    for (size_t i = 0; i < h->bin_count; i++) {
        double excess = sqrt((double)h->bins[i].count) - mean;
        variance += excess * excess / count;
        covariance += excess * previous / count;
        previous = excess;
    }
    return variance > 0.5 && fabs(covariance) < variance * (0.05 + 2 / sqrt(count));
}

/* Taking an id for an amount costs some time, and the reverse costs accuracy. So this needs
 * evidence: ids are handed out evenly or hashed, and their popularity has no order. */
static bool is_id(const struct histogram *h)
{
    if (-h->bins[0].value > 0x1p53 || h->bins[h->bin_count - 1].value > 0x1p53)
        return true;
    return h->bin_count >= ID_DISTINCT_MIN && is_spread_evenly(h) && has_erratic_frequencies(h);
}

/* Each bucket takes an equal share of the records that remain, so that one very frequent value,
 * such as 0, costs only one bucket. More records can fill more buckets. */
static size_t choose_edges(const struct histogram *h, double weight, double *edges)
{
    size_t bucket_count = 2, edge_count = 0, remaining = h->total, held = 0;
    while (bucket_count <= PS_USAGE_EDGES_MAX &&
           (double)(bucket_count * bucket_count * bucket_count) < (double)h->total * weight)
        bucket_count++;
    for (size_t i = 0; i + 1 < h->bin_count && edge_count + 1 < bucket_count; i++) {
        held += h->bins[i].count;
        size_t left = bucket_count - edge_count;
        bool is_full = (2 * held + h->bins[i + 1].count) * left >= 2 * remaining;
        if (is_full || h->bin_count - i <= left) {
            edges[edge_count++] = h->bins[i + 1].value;
            remaining -= held;
            held = 0;
        }
    }
    return edge_count;
}

/* A test statistic, and its variance if chance alone made it. */
struct evidence {
    double sum, variance;
};

/* Adds how much more alike the labels of one value are than those of its whole bucket. */
static void weigh_bucket(struct evidence *e, const struct bin *first, const struct bin *end)
{
    double total = 0, sum = 0, squares = 0;
    for (const struct bin *bin = first; bin < end; bin++) {
        total += (double)bin->count;
        sum += bin->label_sum;
        squares += bin->label_squares;
    }
    double mean = sum / total, variance = (squares - sum * mean) / fmax(total - 1, 1);
    for (const struct bin *bin = first; end - first > 1 && bin < end; bin++) {
        double count = (double)bin->count, excess = bin->label_sum - count * mean;
        double own_products = bin->label_squares - mean * (bin->label_sum + excess);
        e->sum += (excess * excess - own_products) / count + (count - 1) * variance / total;
        e->variance += 2 * (count - 1) / count * variance * variance;
    }
}

static bool values_predict_label(const struct histogram *h, const double *edges, size_t edge_count)
{
    struct evidence e = {0};
    const struct bin *first = h->bins, *last = h->bins + h->bin_count;
    for (size_t k = 0; k <= edge_count; k++) {
        const struct bin *end = first;
        while (end < last && (k == edge_count || end->value < edges[k]))
            end++;
        weigh_bucket(&e, first, end);
        first = end;
    }
    return e.sum > 2 * sqrt(e.variance);
}

int ps_usage_infer(struct ps_field_usage *usage, struct ps_arena *arena,
                   struct ps_usage_sample sample, struct ps_error *err)
{
    *usage = (struct ps_field_usage){0};
    if (sample.count == 0)
        return 0;
    struct histogram h = {ps_allocate(sample.count, sizeof *h.bins, err), .total = sample.count};
    if (!h.bins)
        return -1;
    count_values(&h, sample.records);
    double edges[PS_USAGE_EDGES_MAX];
    usage->edge_count = choose_edges(&h, sample.weight, edges);
    usage->has_rare_values = has_rare_values(&h, sample.weight);
    usage->is_skewed = is_skewed(&h);
    usage->is_id = sample.is_integer && is_id(&h);
    /* Ids that are numbered by popularity are spread like counts, and only the label tells. */
    usage->is_amount = sample.is_integer && sample.has_labels && !usage->is_id &&
                       sample.weight <= AMOUNT_WEIGHT_MAX && h.bin_count > 1 &&
                       !is_spread_evenly(&h) && !values_predict_label(&h, edges, usage->edge_count);
    free(h.bins);
    usage->edges = ps_arena_copy(arena, edges, usage->edge_count * sizeof *edges, err);
    return usage->edges ? 0 : -1;
}

/* The elements of an array share one mean, and their variances are averaged. */
static void infer_moments(struct ps_field_usage *usage, const struct ps_field *field,
                          const uint8_t *column, size_t record_count)
{
    size_t width = ps_shape_count(&field->shape);
    for (size_t k = 0; k < width; k++) {
        double count = 0, mean = 0, squares = 0;
        for (size_t r = 0; r < record_count; r++) {
            double value = ps_dtype_read(field->dtype, column, r * width + k);
            if (!isfinite(value))
                continue;
            double distance = value - mean;
            count++;
            mean += distance / count;
            squares += distance * (value - mean);
        }
        usage->mean += mean / (double)width;
        usage->variance += squares / fmax(count, 1) / (double)width;
    }
}

/* The sample's records, with a column for each field that gets a usage. */
struct sample {
    const struct ps_schema *schema;
    struct ps_batch batch;
    double weight;
};

/* The column of the only label, if that is one number with a size; or -1. */
static int find_label(const struct ps_schema *schema)
{
    int found = -1;
    for (size_t i = 0; i < schema->field_count; i++) {
        const struct ps_field *field = &schema->fields[i];
        if (field->role == PS_FIELD_FEATURE)
            continue;
        if (found >= 0 || field->class_count > 2 || field->shape.rank > 0)
            return -1;
        found = (int)i;
    }
    return found;
}

static double read_scalar(const struct sample *s, size_t column, size_t record)
{
    return ps_dtype_read(s->schema->fields[column].dtype, s->batch.columns[column], record);
}

static int infer_column(struct ps_field_usage *usage, struct ps_arena *arena,
                        const struct sample *s, size_t column, struct ps_error *err)
{
    const struct ps_field *field = &s->schema->fields[column];
    if (field->role != PS_FIELD_FEATURE) {
        infer_moments(usage, field, s->batch.columns[column], s->batch.count);
        return 0;
    }
    int label = find_label(s->schema);
    struct ps_usage_sample own = {.records = ps_allocate(s->batch.count, sizeof *own.records, err),
                                  .weight = s->weight,
                                  .is_integer = ps_dtype_is_integer(field->dtype),
                                  .has_labels = label >= 0};
    if (!own.records)
        return -1;
    for (size_t r = 0; r < s->batch.count; r++) {
        struct ps_usage_record record = {.value = read_scalar(s, column, r)};
        record.label = own.has_labels ? read_scalar(s, (size_t)label, r) : 0;
        if (isfinite(record.value) && isfinite(record.label))
            own.records[own.count++] = record;
    }
    int result = ps_usage_infer(usage, arena, own, err);
    free(own.records);
    return result;
}

static bool gets_usage(const struct ps_field *field)
{
    return field->role != PS_FIELD_FEATURE ||
           (field->form == PS_FORM_ARRAY && field->shape.rank == 0 && !field->time);
}

/* Lists the sample's records, and gives their count. */
static size_t list_sample(uint64_t *records, uint64_t total, const struct ps_schema *wanted)
{
    size_t value_count = 0, count = 0;
    for (size_t i = 0; i < wanted->field_count; i++)
        value_count += ps_shape_count(&wanted->fields[i].shape);
    size_t run_size = SAMPLE_VALUES_MAX / RUN_COUNT / PS_MAX(value_count, 1);
    run_size = PS_MIN(PS_MAX(run_size, 1), RUN_SIZE_MAX);
    for (uint64_t run = 0; run < RUN_COUNT; run++) {
        uint64_t first = total * run / RUN_COUNT, end = total * (run + 1) / RUN_COUNT;
        for (uint64_t record = first; record < PS_MIN(end, first + run_size); record++)
            records[count++] = record;
    }
    return count;
}

static int infer_fields(struct ps_schema *schema, struct ps_arena *arena,
                        const struct sample *sample, struct ps_error *err)
{
    size_t column = 0;
    for (struct ps_field *f = schema->fields; f < schema->fields + schema->field_count; f++) {
        if (!gets_usage(f))
            continue;
        struct ps_field_usage *usage = ps_arena_allocate(arena, 1, sizeof *usage, err);
        if (!usage || infer_column(usage, arena, sample, column++, err) < 0)
            return -1;
        f->usage = usage;
    }
    return 0;
}

static int sample_and_infer(struct ps_schema *schema, struct ps_arena *arena,
                            struct ps_arena *scratch, struct ps_dataset *data, struct ps_error *err)
{
    struct ps_schema wanted = {0};
    for (struct ps_field *f = schema->fields; f < schema->fields + schema->field_count; f++)
        if (gets_usage(f) &&
            PS_ARENA_APPEND(scratch, wanted.fields, wanted.field_count, *f, err) < 0)
            return -1;
    /* A misfit or damage is for training to report, or to skip. The model does without usages. */
    struct ps_error ignored;
    if (wanted.field_count == 0 ||
        ps_catalog_check_fit(ps_dataset_catalog(data), &wanted, true, &ignored) < 0)
        return 0;
    uint64_t *records =
        ps_arena_allocate(scratch, (size_t)RUN_COUNT * RUN_SIZE_MAX, sizeof *records, err);
    if (!records)
        return -1;
    uint64_t total = ps_catalog_record_count(ps_dataset_catalog(data));
    size_t count = list_sample(records, total, &wanted);
    struct ps_loader *loader = ps_loader_new(data, &wanted, count, err);
    if (!loader)
        return -1;
    struct sample sample = {.schema = &wanted, .weight = (double)total / (double)count};
    int result = 0;
    if (ps_loader_gather(loader, 0, records, count, &sample.batch, &ignored) == 0)
        result = infer_fields(schema, arena, &sample, err);
    ps_loader_free(loader);
    return result;
}

int ps_usage_infer_schema(struct ps_schema *schema, struct ps_arena *arena, struct ps_dataset *data,
                          struct ps_error *err)
{
    const struct ps_catalog *catalog = ps_dataset_catalog(data);
    *schema = catalog->schema;
    schema->fields =
        ps_arena_copy(arena, schema->fields, schema->field_count * sizeof *schema->fields, err);
    if (!schema->fields)
        return -1;
    if (catalog->is_stream)
        return 0;
    struct ps_arena scratch = {0};
    int result = sample_and_infer(schema, arena, &scratch, data, err);
    ps_arena_free(&scratch);
    return result;
}
