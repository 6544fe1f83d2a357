/* A worker's way to its job's data sets: in place, from their own servers, or from server 0. It
 * belongs to one thread at a time, and must not move. */
#pragma once

#include "rpc/remote_shards.h"

struct ps_dataset_client {
    struct ps_blocking_client client;
    struct ps_remote remote;
    struct ps_dataset_client_set {
        struct ps_dataset_client *dataset_client;
        struct ps_dataset *data;
        uint64_t digest;
    } sets[PS_DATA_SET_COUNT];
};

/* Whether it fails or not, it must be closed. */
PS_MUST_CHECK int ps_dataset_client_open(struct ps_dataset_client *dataset_client,
                                         struct ps_blocking_client_config config,
                                         struct ps_error *err);
void ps_dataset_client_close(struct ps_dataset_client *dataset_client);

/* It holds until ps_dataset_client_empty, which must come before another job's is asked for. */
PS_MUST_CHECK struct ps_dataset *ps_dataset_client_get(struct ps_dataset_client *dataset_client,
                                                       const struct ps_job *job,
                                                       enum ps_data_set set, struct ps_error *err);
void ps_dataset_client_empty(struct ps_dataset_client *dataset_client);
