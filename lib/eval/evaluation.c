#include "eval/evaluation.h"

#include "eval/runner_pool.h"
#include "metrics/slices.h"
#include "os/clock.h"

#include <poll.h>

enum { POLL_MS = 100 };

int ps_evaluation_deliver(const struct ps_evaluation *e, struct ps_eval_candidate candidate,
                          struct ps_eval_result *result, struct ps_error *err)
{
    for (size_t i = 0; i < result->count; i++) {
        ps_metrics_finalize(&result->metrics[i]);
        result->metrics[i].omitted_count =
            ps_catalog_record_count(ps_dataset_catalog(e->data)) - e->record_count;
    }
    int status = 0;
    for (size_t i = 0; status == 0 && i < result->metrics->sliced_count; i++)
        status = ps_slices_check(&result->metrics->sliced[i], err);
    if (status == 0)
        status = e->evaluated(e->context, candidate, result->metrics, err);
    ps_eval_result_close(result);
    return status;
}

void ps_evaluation_log_progress(const struct ps_evaluation *e, uint64_t done_count, double start_ms)
{
    if (done_count == 0)
        return;
    uint64_t total = PS_MAX(e->candidate_count, 1) * e->record_count;
    e->log->progress(e->log->context, (done_count - 1) % total + 1, total,
                     1e3 * (double)done_count / (ps_clock_ms() - start_ms), "");
}

static int run_candidate(const struct ps_evaluation *e, struct ps_device_config device,
                         struct ps_eval_candidate candidate, uint64_t done_before, double start_ms,
                         struct ps_error *err)
{
    struct ps_runner_pool *runners =
        ps_runner_pool_new(device, e->data, e->record_count, &e->request, candidate, err);
    if (!runners)
        return -1;
    struct ps_buffer rows = {0};
    int status = 0;
    for (uint64_t done_count = 0; status == 0 && done_count < e->record_count; rows.size = 0) {
        status = ps_runner_pool_run(runners, &done_count, &rows, err);
        if (rows.size > 0 && e->write_rows(e->context, ps_buffer_span(&rows), err) < 0)
            status = -1;
        ps_evaluation_log_progress(e, done_before + done_count, start_ms);
    }
    struct ps_eval_result result = {0};
    if (status == 0)
        status = ps_runner_pool_take_result(runners, &result, err);
    ps_buffer_free(&rows);
    ps_runner_pool_free(runners);
    if (status == 0)
        status = ps_evaluation_deliver(e, candidate, &result, err);
    ps_eval_result_close(&result);
    return status;
}

int ps_evaluation_run_local(const struct ps_evaluation *e, struct ps_device_config device,
                            struct ps_error *err)
{
    double start_ms = ps_clock_ms();
    for (uint64_t done_count = 0;;) {
        struct ps_eval_candidate candidate;
        enum ps_eval_candidate_event event = e->next(e->context, &candidate, err);
        if (event == PS_EVAL_CANDIDATE_NO_MORE)
            return 0;
        if (event == PS_EVAL_CANDIDATE_NOT_YET) {
            poll(NULL, 0, POLL_MS);
            start_ms += POLL_MS; /* waiting does not count against the throughput */
            continue;
        }
        if (event == PS_EVAL_CANDIDATE_FAILED ||
            run_candidate(e, device, candidate, done_count, start_ms, err) < 0)
            return -1;
        done_count += e->record_count;
    }
}
