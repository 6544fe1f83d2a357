#include "runtime/server/checkpoint_policy.h"

bool ps_checkpoint_policy_meets_request(struct ps_checkpoint_policy *policy, uint64_t version)
{
    if (policy->requested_version == 0 || version < policy->requested_version)
        return false;
    policy->requested_version = 0;
    return true;
}

bool ps_checkpoint_policy_begin_save(struct ps_checkpoint_policy *policy, const struct ps_job *job,
                                     const struct ps_training_state *position, double now_ms)
{
    struct ps_interval every = job->options.checkpoint_every;
    bool is_requested = ps_checkpoint_policy_meets_request(policy, position->version);
    bool is_due = (every.steps && position->version % every.steps == 0) ||
                  (every.ms > 0 && now_ms - policy->regular_at_ms >= every.ms);
    bool is_last = ps_early_stopping_has_stopped(&position->early_stopping, &job->options) ||
                   position->version == job->step_plan.planned_count;
    if (!is_requested && !is_due && !is_last)
        return false;
    policy->regular_at_ms = now_ms;
    return true;
}
