/* The process of a worker or a side-car: one thread talks, and another computes. */
#pragma once

#include "base/log.h"
#include "job/port.h"
#include "net/key.h"
#include "role/engine.h"

struct ps_work_terms {
    const struct ps_key *key;
    const struct ps_log *log;
    const char *address; /* of server 0 */
    double wait_ms;
    struct ps_device device;

    /* Given this, it is a side-car. */
    void (*scored)(void *context, uint64_t version, const struct ps_metrics *metrics);
    void *context;
};

struct ps_ending ps_work(struct ps_work_terms terms);
