/* Finds the image that each row of a CSV file names. A cell may give a path or only a file's name,
 * with or without its extension, and nothing but the cells says which column has them. */
#pragma once

#include "import/readers/image_table/rows.h"

/* The images by name. Starts zeroed but for its first three members. */
struct ps_image_index {
    struct ps_image_table *table;
    struct ps_sink *sink;
    enum ps_import_split (*split_of)(const char *path); /* of an image */

    struct ps_dictionary names;          /* each image under STEM, and under FOLDER/STEM */
    size_t *last_entries, name_capacity; /* by name: 1 + its last entry */
    size_t *earlier_entries;             /* [2 * images]: 1 + the entry of that name before, or 0 */
    struct ps_buffer key, cell, path;
};

PS_MUST_CHECK int ps_image_index_build(struct ps_image_index *index);
void ps_image_index_free(struct ps_image_index *index);

/* Sets file->key. Returns 1, 0 if no column names an image in most rows, or -1. */
PS_MUST_CHECK int ps_image_index_find_key(struct ps_image_index *index, struct ps_image_csv *file);

/* Gives each row's image its row, and a row without an image its error. Among images of one name,
 * that of `split` is meant. */
PS_MUST_CHECK int ps_image_index_match(struct ps_image_index *index, struct ps_image_csv *file,
                                       enum ps_import_split split);
