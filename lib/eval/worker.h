/* A worker whose address has turned out to be that of ps-eval. One thread talks, and another
 * scores. */
#pragma once

#include "runtime/worker/work.h"

/* As ps_work_config has it. */
struct ps_ending ps_hand_work(const struct ps_work_config *config, struct ps_role_process *station,
                              struct ps_watchdog *watchdog,
                              struct ps_coordinator_client_config tether,
                              const struct ps_input *welcome);
