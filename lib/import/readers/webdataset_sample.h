/* One sample of a WebDataset, and checks for file names that its naming rule would misread.
 *
 * A sample's key ends at the first dot, so photo.v2.jpg is the column `v2.jpg` of the sample
 * `photo`. That is right for a column such as `mask.png`, which every sample has. Otherwise the dot
 * was meant as a part of the key, and records would be merged or lose their image and label. */
#pragma once

#include "import/sink/state.h"

/* One file of a sample. */
struct ps_webdataset_part {
    struct ps_column *column;
    size_t offset, size; /* within the sample's bytes */
    enum ps_cell_kind kind;
};

/* Starts zeroed. Holds the current sample, and what the checks remember of earlier samples. */
struct ps_webdataset_sample {
    struct ps_buffer key, name, bytes;
    struct ps_webdataset_part *parts;
    size_t part_count, part_capacity;

    /* The first valid sample, with which the others are compared. */
    const char *first_name;
    struct ps_column **required; /* those of its dotted columns that every sample must have */
    size_t required_count;

    struct ps_dictionary seen; /* the names of the first samples and of their files */
};

/* The size of a path up to the first dot of its last component. */
size_t ps_webdataset_key_size(const char *path);

/* Fails if the sample is a bad record because of a second dot. It may move sink->place to the
 * sample that has that dot. */
PS_MUST_CHECK int ps_webdataset_check_dots(struct ps_webdataset_sample *sample,
                                           struct ps_sink *sink);

/* Fails if the sample is the rest of an earlier one in its archive. */
PS_MUST_CHECK int ps_webdataset_check_adjacent(struct ps_webdataset_sample *sample,
                                               struct ps_sink *sink);

void ps_webdataset_sample_free(struct ps_webdataset_sample *sample);
