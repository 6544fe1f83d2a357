/* A worker whose address has turned out to be that of ps-eval. One thread talks, and another
 * scores. */
#pragma once

#include "runtime/worker/work.h"

/* As ps_work_terms has it. */
struct ps_ending ps_hand_work(const struct ps_work_terms *terms, struct ps_station *station,
                              struct ps_watchdog *watchdog, struct ps_tether_terms tether,
                              const struct ps_input *welcome);
