/* Encodes a job's status as JSON, with the keys that ps-ctl(1) lists. Call it on the coordinator's
 * thread. */
#pragma once

#include "runtime/json_encode.h"
#include "runtime/setup/setup.h"

/* ending is NULL while the job runs. */
json_t *ps_json_status(const struct ps_coordinator *coordinator, const struct ps_setup *setup,
                       const struct ps_job_summary *summary, const struct ps_outcome *ending);
