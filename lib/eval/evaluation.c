#include "eval/evaluation.h"

#include "os/clock.h"

#include <poll.h>

enum { LOOK_EVERY_MS = 100 };

int ps_evaluation_deliver(const struct ps_evaluation *c, struct ps_entrant entrant,
                          struct ps_yield *yield, struct ps_error *err)
{
    for (size_t i = 0; i < yield->count; i++) {
        ps_metrics_settle(&yield->metrics[i]);
        yield->metrics[i].omitted_count =
            ps_catalog_record_count(ps_dataset_catalog(c->data)) - c->record_count;
    }
    int result = c->scored(c->context, entrant, yield->metrics, err);
    ps_yield_close(yield);
    return result;
}

void ps_evaluation_note_progress(const struct ps_evaluation *c, uint64_t done_count,
                                 double start_ms)
{
    if (done_count == 0)
        return;
    uint64_t total = PS_MAX(c->entrant_count, 1) * c->record_count;
    c->log->progress(c->log->context, (done_count - 1) % total + 1, total,
                     1e3 * (double)done_count / (ps_clock_ms() - start_ms), "");
}

static int run_entrant(const struct ps_evaluation *c, struct ps_device device,
                       struct ps_entrant entrant, uint64_t done_before, double start_ms,
                       struct ps_error *err)
{
    struct ps_yield yield = {0};
    struct ps_evaluator *scorer = ps_evaluator_new(device, c->data, &c->brief, entrant, err);
    int result = scorer ? ps_yield_open(&yield, &c->brief, entrant.count, err) : -1;
    for (uint64_t first = 0, count; result == 0 && first < c->record_count; first += count) {
        count = PS_MIN(c->brief.batch_size, c->record_count - first);
        yield.rows.size = 0;
        result = ps_evaluator_run(scorer, first, count, &yield, err);
        if (result == 0 && c->brief.predicts)
            result = c->write_rows(c->context, ps_buffer_span(&yield.rows), err);
        ps_evaluation_note_progress(c, done_before + first + count, start_ms);
    }
    ps_evaluator_free(scorer);
    if (result == 0)
        return ps_evaluation_deliver(c, entrant, &yield, err);
    ps_yield_close(&yield);
    return -1;
}

int ps_evaluation_run_here(const struct ps_evaluation *c, struct ps_device device,
                           struct ps_error *err)
{
    double start_ms = ps_clock_ms();
    for (uint64_t done_count = 0;; done_count += c->record_count) {
        struct ps_entrant entrant;
        enum ps_entrant_event event;
        while ((event = c->next(c->context, &entrant, err)) == PS_ENTRANT_NOT_YET) {
            poll(NULL, 0, LOOK_EVERY_MS);
            start_ms += LOOK_EVERY_MS; /* the rate leaves waiting out */
        }
        if (event == PS_ENTRANT_NO_MORE)
            return 0;
        if (event == PS_ENTRANT_FAILED ||
            run_entrant(c, device, entrant, done_count, start_ms, err) < 0)
            return -1;
    }
}
