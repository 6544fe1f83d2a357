#include "job/early_stopping.h"

#include "base/random.h"

#include <ctype.h>
#include <math.h>

bool ps_job_options_track_best(const struct ps_job_options *o)
{
    return o->keep_best || o->plateau || o->early_stop;
}

const char *ps_job_options_monitor(const struct ps_job_options *o)
{
    if (o->monitor)
        return o->monitor;
    return o->keep_best ? o->keep_best : "loss";
}

/* Returns 1 if the score beats the best by more than the margin, and then makes it the best. */
static int update_best(struct ps_best_score *best, const char *metric, double margin,
                       uint64_t version, const struct ps_metrics *score, struct ps_error *err)
{
    enum ps_metric_direction asked, own;
    double value;
    if (ps_metrics_find(score, ps_metric_parse_direction(metric, &asked), &value, &own, err) < 0)
        return -1;
    enum ps_metric_direction direction = asked ? asked : own;
    double improvement = ps_metric_cost(direction, best->value) - ps_metric_cost(direction, value);
    if (!isfinite(value) || (best->version > 0 && !(improvement > margin)))
        return 0;
    *best = (struct ps_best_score){version, value};
    return 1;
}

int ps_early_stopping_update(struct ps_early_stopping *s, const struct ps_job_options *o,
                             uint64_t version, const struct ps_metrics *score, struct ps_error *err)
{
    if (version <= s->evaluated_version)
        return 0;
    s->evaluated_version = version;
    int is_best = o->keep_best ? update_best(&s->best, o->keep_best, 0, version, score, err) : 0;
    if (is_best < 0)
        return -1;
    int decisions = is_best ? PS_KEEP_BEST : 0;
    /* An evaluation that is due only as the last would change a job that is later made longer. */
    if ((!o->plateau && !o->early_stop) || version % o->eval_every.steps != 0)
        return decisions;
    int is_better =
        update_best(&s->monitored, ps_job_options_monitor(o), o->min_delta, version, score, err);
    if (is_better < 0)
        return -1;
    s->stale_count = is_better ? 0 : s->stale_count + 1;
    s->plateau_count = is_better ? 0 : s->plateau_count + 1;
    if (o->plateau && s->plateau_count >= o->plateau) {
        s->rate_scale = ps_early_stopping_rate_scale(s) * o->plateau_factor;
        s->reduction_count++;
        s->plateau_count = 0;
        decisions |= PS_LOWER_RATE;
    }
    return ps_early_stopping_has_stopped(s, o) ? decisions | PS_STOP_EARLY : decisions;
}

double ps_early_stopping_rate_scale(const struct ps_early_stopping *s)
{
    return s->reduction_count ? s->rate_scale : 1;
}

bool ps_early_stopping_has_stopped(const struct ps_early_stopping *s,
                                   const struct ps_job_options *o)
{
    return o->early_stop && s->stale_count >= o->early_stop;
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Whether the text has the metric's name as a word, without any direction or output before it. */
static bool mentions(const char *text, const char *metric)
{
    const char *name = metric + strlen(metric);
    while (name > metric && is_in_word(name[-1]))
        name--;
    for (const char *at = strstr(text, name); *name && at; at = strstr(at + 1, name))
        if ((at == text || !is_in_word(at[-1])) && !is_in_word(at[strlen(name)]))
            return true;
    return false;
}

/* A resume may give --metric another definition under the same name. */
static uint64_t subject_of(const char *metric, const struct ps_job *job, uint64_t valid_digest)
{
    uint64_t subject =
        ps_random_key(ps_random_draw(valid_digest, job->eval_record_count), metric ? metric : "");
    const struct ps_texts *statements = &job->options.metric;
    for (size_t i = 0; metric && i < statements->count; i++)
        if (mentions(statements->items[i], metric))
            subject = ps_random_key(subject, statements->items[i]);
    return subject;
}

void ps_early_stopping_put(struct ps_buffer *buffer, const struct ps_early_stopping *s,
                           const struct ps_job *job, uint64_t valid_digest)
{
    struct ps_early_stopping stored = *s;
    stored.best.subject = subject_of(job->options.keep_best, job, valid_digest);
    stored.monitored.subject = subject_of(ps_job_options_monitor(&job->options), job, valid_digest);
    stored.rate_scale = ps_early_stopping_rate_scale(s);
    ps_early_stopping_encode(buffer, &stored);
}

bool ps_early_stopping_get(struct ps_early_stopping *s, struct ps_span bytes,
                           const struct ps_job *job, uint64_t valid_digest)
{
    bool is_valid = ps_early_stopping_decode(s, bytes);
    if (s->best.subject != subject_of(job->options.keep_best, job, valid_digest))
        s->best = (struct ps_best_score){0};
    if (s->monitored.subject !=
        subject_of(ps_job_options_monitor(&job->options), job, valid_digest)) {
        s->monitored = (struct ps_best_score){0};
        s->stale_count = s->plateau_count = 0;
    }
    return is_valid;
}
