/* Finds the names in a WebDataset that cannot mean what its rule makes of them.
 *
 * A sample's key ends at the first dot, so photo.v2.jpg is the column `v2.jpg` of the sample
 * `photo`. That is right for a column such as `mask.png`, which every sample has. Otherwise the dot
 * was meant as a part of the key, and records would be merged or lose their image and label. */
#pragma once

#include "import/sink/record_sink.h"

struct ps_webdataset_sample;

/* Starts zeroed. */
struct ps_webdataset_names {
    /* The first sound sample, with which the others are compared. */
    const char *first_name;
    struct ps_dictionary first_columns;
    struct ps_column **required; /* those of its dotted columns that every sample must have */
    size_t required_count;

    struct ps_dictionary seen; /* of the first samples: each one's name, and its files' */
    struct ps_buffer file_name;
};

/* Fails if the sample is a bad record because of a second dot. It may move intake->place to the
 * sample that has that dot. */
PS_MUST_CHECK int ps_webdataset_check_dots(struct ps_webdataset_sample *sample,
                                           struct ps_intake *intake, struct ps_error *err);

/* Fails if the sample is the rest of an earlier one in its archive. */
PS_MUST_CHECK int ps_webdataset_check_adjacent(struct ps_webdataset_sample *sample,
                                               struct ps_error *err);

void ps_sample_names_free(struct ps_webdataset_names *names);
