#include "sched/retry.h"

/* A worker that dies on a task is more likely preempted than killed by the task. */
enum { DEATHS_MAX = 8 };

bool ps_retry_is_clean(const struct ps_retry *retry)
{
    return retry->failure_count + retry->death_count + retry->cut_off_count + retry->hang_count ==
           0;
}

static void note_time(struct ps_retry *retry, double now_ms)
{
    if (ps_retry_is_clean(retry))
        retry->first_at_ms = now_ms;
}

bool ps_retry_has_failed_on(const struct ps_retry *retry, uint64_t worker_id)
{
    for (size_t i = 0; i < retry->failed_worker_count; i++)
        if (retry->failed_workers[i] == worker_id)
            return true;
    return false;
}

void ps_retry_note_failure(struct ps_retry *retry, uint64_t worker_id, double now_ms)
{
    note_time(retry, now_ms);
    retry->failure_count++;
    if (retry->failed_worker_count < PS_RETRY_WORKERS_MAX &&
        !ps_retry_has_failed_on(retry, worker_id))
        retry->failed_workers[retry->failed_worker_count++] = worker_id;
}

int ps_retry_note_departure(struct ps_retry *retry, enum ps_departure departure, const char *reason,
                            double now_ms, double wait_ms, struct ps_error *err)
{
    note_time(retry, now_ms);
    if (departure == PS_DEPARTURE_DIED) {
        if (++retry->death_count >= DEATHS_MAX)
            return ps_fail(err, "workers keep dying on one task, the last being %s", reason);
    } else if (departure == PS_DEPARTURE_HUNG) {
        if (++retry->hang_count >= PS_HANGS_MAX) {
            ps_error_set(
                err, PS_ERROR_TIMEOUT,
                "workers keep hanging on one task; if it is only slow, raise --task-timeout");
            return -1;
        }
    } else if (departure == PS_DEPARTURE_CUT_OFF) {
        if (++retry->cut_off_count >= DEATHS_MAX && now_ms - retry->first_at_ms > wait_ms) {
            ps_error_set(err, PS_ERROR_TIMEOUT, "%s", reason);
            return -1;
        }
    }
    return 0;
}
