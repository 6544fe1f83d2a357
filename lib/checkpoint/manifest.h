/* A checkpoint's manifest: everything but the weights, rows and optimizer state.
 *
 * It is a plain value that points into an arena. pskit-checkpoint(5) gives the bytes. */
#pragma once

#include "base/settings.h"
#include "embedding/table_entry.h"
#include "optim/optimizer.h"
#include "schema/schema.h"
#include "tensor/param_layout.h"

enum {
    PS_CHECKPOINT_FORMAT = 4,
    PS_PARTS_MAX = 512,
    PS_VECTORS_MAX = 1 + PS_STATE_VECTORS_MAX,
    PS_ROW_FILES_MAX = 65
};

struct ps_saved_table {
    const char *optimizer;
    struct ps_row_layout form;
};

/* The files with embedding rows: a full one, and then those of incremental checkpoints in order. */
struct ps_row_files {
    struct ps_row_file {
        uint64_t identity, version; /* of the checkpoint that wrote it */
    } items[PS_ROW_FILES_MAX];
    size_t count;
};

struct ps_manifest {
    uint64_t identity;     /* tells checkpoints of the same global step apart */
    uint64_t version;      /* the global step */
    uint64_t batch_count;  /* the data position: batches done, over all epochs */
    uint64_t record_count; /* that the state has learned from */
    uint64_t skipped_batch_count, skipped_record_count;
    double loss_average; /* of recent training; NaN before any */
    bool is_final, is_mixed;
    const char *fingerprint; /* of the first worker's arithmetic, or "" */

    struct ps_settings settings; /* the job's options; none if it was imported */
    const char *model_name, *model_text;
    struct ps_settings model_parameters;
    struct ps_schema schema;
    uint64_t train_digest;

    struct ps_layout layout;
    const char *optimizer; /* "" without optimizer state */
    size_t vector_count;   /* the weights, then each vector of optimizer state */
    size_t part_count;
    size_t part_ends[PS_PARTS_MAX]; /* a part has the floats from the previous end to its own */

    struct ps_saved_table *tables; /* beside the layout's */
    struct ps_row_files row_files; /* none without tables */
    struct ps_span early_stopping; /* as optim/early_stopping_state.h encodes it */
};

/* Writes the newest format, and reads any. The format number is not part of these bytes. */
void ps_manifest_put(struct ps_buffer *buffer, const struct ps_manifest *manifest);
void ps_manifest_get(struct ps_cursor *cursor, struct ps_arena *arena,
                     struct ps_manifest *manifest);

/* Splits the dense tensors into a part for each of that many servers. */
void ps_manifest_divide(struct ps_manifest *manifest, size_t part_count);

/* Turns the manifest into that of the weights and rows alone, in one part. */
PS_MUST_CHECK int ps_manifest_strip(struct ps_manifest *manifest, struct ps_arena *arena,
                                    struct ps_error *err);

/* A range of the dense weights (vector 0) or of one vector of optimizer state. A checkpoint stores
 * its chunks by part, then vector, then offset. */
struct ps_dense_chunk {
    size_t part, vector;
    struct ps_slice slice;
};

enum { PS_DENSE_CHUNK_MAX = 1 << 18 };

/* Advances a chunk, which starts zeroed, to the next one. Returns false after the last. */
bool ps_manifest_next_chunk(const struct ps_manifest *manifest, struct ps_dense_chunk *chunk);
