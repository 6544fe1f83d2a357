/* Opens a worker's data sets. Each shard is read in place if this machine sees it, from its own
 * ps:// server if it has one, and else through the data service of server 0 or ps-eval. A client
 * belongs to one thread at a time, and must not move. */
#pragma once

#include "rpc/remote_shards.h"

struct ps_dataset_client {
    struct ps_blocking_client client;
    struct ps_remote_shards remote;
    struct ps_dataset_client_set {
        struct ps_blocking_client *client;
        enum ps_data_set set;
        struct ps_dataset *data;
        uint64_t digest;
    } sets[PS_DATA_SET_COUNT];
};

/* Close the client even if this fails. */
PS_MUST_CHECK int ps_dataset_client_open(struct ps_dataset_client *client,
                                         struct ps_blocking_client_config config,
                                         struct ps_error *err);
void ps_dataset_client_close(struct ps_dataset_client *client);

/* Opens a data set from its encoded catalog. The data set is valid until ps_dataset_client_empty,
 * which must come before another job's data is opened. */
PS_MUST_CHECK struct ps_dataset *ps_dataset_client_attach(struct ps_dataset_client *client,
                                                          enum ps_data_set set,
                                                          struct ps_span catalog,
                                                          struct ps_error *err);
/* The same for a training job's data set, unless it is open already. */
PS_MUST_CHECK struct ps_dataset *ps_dataset_client_get(struct ps_dataset_client *client,
                                                       const struct ps_job *job,
                                                       enum ps_data_set set, struct ps_error *err);
void ps_dataset_client_empty(struct ps_dataset_client *client);
