/* A worker's way to its job's data sets: in place, from their own servers, or from server 0. It
 * belongs to one thread at a time, and must not move. */
#pragma once

#include "rpc/remote_shards.h"

struct ps_pantry {
    struct ps_client client;
    struct ps_remote remote;
    struct ps_pantry_set {
        struct ps_pantry *pantry;
        struct ps_dataset *data;
        uint64_t digest;
    } sets[PS_DATA_SET_COUNT];
};

/* Whether it fails or not, it must be closed. */
PS_MUST_CHECK int ps_pantry_open(struct ps_pantry *pantry, struct ps_client_terms terms,
                                 struct ps_error *err);
void ps_pantry_close(struct ps_pantry *pantry);

/* It holds until ps_pantry_empty, which must come before another job's is asked for. */
PS_MUST_CHECK struct ps_dataset *ps_pantry_get(struct ps_pantry *pantry, const struct ps_job *job,
                                               enum ps_data_set set, struct ps_error *err);
void ps_pantry_empty(struct ps_pantry *pantry);
