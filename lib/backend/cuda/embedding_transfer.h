/* Uploads a batch's embedding rows and indices to one GPU, and returns the rows' gradients.
 *
 * The indices become two CSR matrices, by slot and by row, so that the scatter of gradients is a
 * gather with a fixed order. Every GPU gets all of the batch's rows, so that their gradients can be
 * summed in place. A device context owns the buffers. */
#pragma once

#include "backend/backend.h"
#include "backend/cuda/gpu_runtime.h"
#include "backend/cuda/schedule.h"

/* Starts zeroed. The buffers grow with the largest batch. */
struct ps_cuda_tables {
    struct ps_gpu_buffer upload, gradient;
    struct ps_cuda_matrix *matrices; /* two for each lookup */
    size_t table_end;                /* later tables have had no rows */
    size_t gradient_count;           /* of floats, in this batch */
    size_t row_offsets[PS_TABLES_MAX], gradient_offsets[PS_TABLES_MAX]; /* in bytes */
};

/* The records [first, first + count) of a batch, padded to `padded_count`. */
struct ps_cuda_slice {
    size_t first, count, padded_count;
};

/* Starts the upload, and fills a view for each lookup. The GPU must be idle. */
void ps_cuda_tables_send(struct ps_cuda_tables *tables, struct ps_gpu *gpu,
                         const struct ps_cuda_schedule *schedule, const struct ps_pass *pass,
                         struct ps_cuda_slice slice, struct ps_lookup_view *views);

/* Copies the downloaded gradients to the caller. */
void ps_cuda_tables_deliver(const struct ps_cuda_tables *tables,
                            const struct ps_cuda_schedule *schedule, const struct ps_pass *pass);
