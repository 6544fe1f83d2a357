/* The fuzz targets. libfuzzer.c gives them to libFuzzer, and replay.c runs their seeds as tests. */
#pragma once

#include "base/bytes.h"

/* Returns 0 if the input was taken, or -1 with the reason. It aborts on what must never happen. */
typedef int fuzz_run(struct ps_span input, struct ps_error *err);

struct fuzz_seed {
    const char *title;
    const char *refusal; /* words of the error that it must get, or NULL if it must be taken */
    struct ps_span input;
};

/* Starts zeroed. */
struct fuzz_seeds {
    struct ps_arena arena;
    struct fuzz_seed *items;
    size_t count;
};

struct fuzz_target {
    const char *group, *name;
    unsigned share; /* of its group's time, in percent */
    fuzz_run *run;
    void (*sow)(struct fuzz_seeds *seeds); /* without it, the seeds are in corpus/NAME */
};

/* It ends with a row without a name. */
extern const struct fuzz_target fuzz_targets[];

/* Exits if there is none. */
const struct fuzz_target *fuzz_target_named(const char *name);

fuzz_run fuzz_handshake, fuzz_frames, fuzz_bodies, fuzz_machines, fuzz_services, fuzz_model,
    fuzz_metric, fuzz_ids, fuzz_job, fuzz_space, fuzz_key, fuzz_tf_config, fuzz_slurm, fuzz_events,
    fuzz_status, fuzz_shard, fuzz_checkpoint, fuzz_spool, fuzz_import, fuzz_weights;

fuzz_run fuzz_time, fuzz_condition;

void fuzz_sow_bodies(struct fuzz_seeds *seeds);
void fuzz_sow_machines(struct fuzz_seeds *seeds);
void fuzz_sow_services(struct fuzz_seeds *seeds);

/* Runs the target on a copy that has no byte to spare, and checks that it leaves no file open. */
int fuzz_try(const struct fuzz_target *target, struct ps_span input, struct ps_error *err);

/* corpus.c. The input is copied. */
void fuzz_seeds_add(struct fuzz_seeds *seeds, struct fuzz_seed seed);
void fuzz_seeds_gather(struct fuzz_seeds *seeds, const struct fuzz_target *target);

/* Adds the bytes of a file of the source tree. */
void fuzz_read_source(struct ps_buffer *out, const char *name, struct ps_arena *arena);
