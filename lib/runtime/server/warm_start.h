/* The state that --init gives a new job. It is kept until the job has a checkpoint of its own, as
 * a lost server brings it back there. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "rpc/blocking_client.h"

/* Starts zeroed. */
struct ps_origin {
    float *weights; /* and then each slot that is carried on; NULL without --init */
    size_t plane_count;
    struct ps_checkpoint *checkpoint; /* if it has tables, which stay on disk */
};

/* Takes the checkpoint over, and gives the job's layout its history. Whether it fails or not, it
 * must be closed. */
PS_MUST_CHECK int ps_origin_open(struct ps_origin *origin, struct ps_checkpoint *checkpoint,
                                 const struct ps_job *job, struct ps_error *err);
void ps_origin_close(struct ps_origin *origin);

PS_MUST_CHECK int ps_origin_load(const struct ps_origin *origin, struct ps_blocking_client *client,
                                 const struct ps_job *job, struct ps_error *err);
