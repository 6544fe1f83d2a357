/* A worker on the public API with every kind of state: a sum of rows and a bias under a sigmoid.
 * It reads the job's shards of `make-data ids`, and prints what it keeps at the end.
 *
 *     own-worker ADDRESS [WIDTH [FAILING-RECORD]]
 *
 * From the version HOLD_AT on, it sits on its lease while the working folder has the file hold. */
#include "ps.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BIAS, MEAN, IDS = 10, BATCH_MAX = 256, WIDTH_MAX = 2 };

static size_t width = 1;
static uint64_t failing = UINT64_MAX;

static int keep(struct ps_session *s, struct ps_error *err)
{
    float bias, mean, rows[2 * WIDTH_MAX];
    if (ps_session_pull(s, BIAS, &bias, 1, err) < 0 ||
        ps_session_pull(s, MEAN, &mean, 1, err) < 0 ||
        ps_session_pull_rows(s, 0, (const uint64_t[]){7, UINT64_MAX}, 2, rows, 2 * width, err) < 0)
        return -1;
    return printf("[%ju, %.9g, %.9g, %.9g, %.9g]\n", (uintmax_t)ps_session_version(s), bias, mean,
                  rows[0], rows[width]);
}

static void hold(const struct ps_session *s)
{
    const char *version = getenv("HOLD_AT");
    while (version && ps_session_version(s) >= strtoull(version, NULL, 10) &&
           access("hold", F_OK) == 0)
        usleep(10000);
}

static int work(struct ps_session *s, int lease, struct ps_error *err)
{
    static float rows[BATCH_MAX * IDS * WIDTH_MAX];
    static uint64_t keys[BATCH_MAX * IDS];
    size_t count;
    hold(s);
    const uint64_t *numbers = ps_session_records(s, &count);
    for (size_t r = 0; r < count; r++)
        if (numbers[r] == failing && lease == PS_LEASE_TO_TRAIN)
            return ps_session_fail(s, "that record is no good", err);
    struct ps_records *data = ps_session_data(s, err);
    struct ps_values columns[2];
    float bias, slope = 0, mean = 0;
    if (!data || ps_records_read(data, numbers, count, columns, 2, err) < 0 ||
        ps_session_pull(s, BIAS, &bias, 1, err) < 0 ||
        ps_session_pull_rows(s, 0, memcpy(keys, columns[0].data, columns[0].size), count * IDS,
                             rows, count * IDS * width, err) < 0)
        return -1;
    double loss = 0;
    int64_t right_count = 0;
    for (size_t r = 0; r < count; r++) {
        float logit = bias, label = (float)((const int32_t *)columns[1].data)[r],
              *own = rows + r * IDS * width;
        for (size_t i = 0; i < IDS * width; i++)
            logit += own[i];
        float error = (1 / (1 + expf(-logit)) - label) / (float)count;
        for (size_t i = 0; i < IDS * width; i++)
            own[i] = error;
        loss += (log1p(exp((double)logit)) - label * logit) / (double)count;
        right_count += (logit > 0) == (label > 0);
        slope += error;
        mean += label / (float)count;
    }
    if (lease == PS_LEASE_TO_TRAIN &&
        (ps_session_push(s, BIAS, &slope, 1, err) < 0 ||
         ps_session_push(s, MEAN, &mean, 1, err) < 0 ||
         ps_session_push_rows(s, 0, keys, count * IDS, rows, count * IDS * width, err) < 0))
        return -1;
    return ps_session_report(s, loss, right_count, err) < 0 ? -1 : ps_session_wait(s, err);
}

int main(int argc, char **argv)
{
    struct ps_error err;
    width = argc > 2 && *argv[2] == '2' ? 2 : 1;
    failing = argc > 3 ? strtoull(argv[3], NULL, 10) : failing;
    struct ps_session *s = ps_session_new(argv[1], NULL, &err);
    int lease = -1;
    if (s && ps_session_configure(s, "wait", "60s", &err) == 0 &&
        ps_session_add_tensor(s, "bias", 0, NULL, &(float){0.25F}, &err) == BIAS &&
        ps_session_add_statistic(s, "mean", 0, NULL, NULL, 0.1, &err) == MEAN &&
        ps_session_add_table(s, "ids", width, 0.01, &err) == 0 &&
        ps_session_set_rows(s, 0, (const uint64_t[]){UINT64_MAX, UINT64_MAX}, 2,
                            (const float[]){5, 6, 6, 6}, 2 * width, &err) == 0)
        while ((lease = ps_session_lease(s, 20, &err)) > 0 &&
               (lease == PS_LEASE_NOT_YET ||
                (lease == PS_LEASE_TO_KEEP ? keep(s, &err) : work(s, lease, &err)) >= 0))
            continue;
    if (lease != PS_LEASE_OVER)
        fprintf(stderr, "own-worker: error: %s\n", err.text);
    ps_session_free(s);
    return lease != PS_LEASE_OVER;
}
