/* File names and section tags of the checkpoint format, which its writer and its reader share. */
#pragma once

#include "checkpoint/manifest.h"
#include "container/section.h"

/* Its metadata is the chunk's u32 vector and u64 first float. */
#define PS_TAG_DENSE_CHUNK PS_TAG('P', 'I', 'E', 'C')
#define PS_MANIFEST_FILE "manifest"
#define PS_PART_PREFIX "part-"
#define PS_PART_FILE PS_PART_PREFIX "%zu"
#define PS_ROW_FILE_PREFIX "rows-"
#define PS_ROW_FILE PS_ROW_FILE_PREFIX "%ju"

static inline bool ps_dense_chunk_ends_part(const struct ps_manifest *m,
                                            const struct ps_dense_chunk *chunk)
{
    return chunk->vector + 1 == m->vector_count && chunk->slice.end == m->part_ends[chunk->part];
}
