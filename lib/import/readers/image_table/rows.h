/* Images with CSV files that describe them, as Kaggle publishes them: one column of a file names
 * each row's image, and the others have its label and features.
 *
 * The rows and the images' paths are held in memory, so that the passes can take the images in any
 * order, as an archive has them. */
#pragma once

#include "import/input/directory_walk.h"
#include "import/sink/record_sink.h"

struct ps_image_row {
    struct ps_span *cells; /* [names.count] of its file, or NULL if the row is malformed */
    const char *error;     /* why the row is a bad record, or NULL */
    uint64_t line;
    size_t file;
};

struct ps_image_csv {
    const char *name, *path; /* as in its walk entry */
    bool is_named;
    bool has_row_numbers; /* pandas and R write them in a first column without a name */
    struct ps_texts names;
    struct ps_image_row *rows;
    size_t row_count;
    bool is_used; /* its rows are records */
    size_t key;   /* the column that names the images */
};

struct ps_listed_image {
    const char *path;
    const struct ps_image_row *row; /* or NULL */
};

/* Starts zeroed. */
struct ps_image_table {
    bool is_sought;
    struct ps_arena arena;
    struct ps_image_csv *files;
    struct ps_listed_image *images; /* in the order of a walk */
    size_t file_count, image_count, matched_count;
    size_t next; /* the image that a pass comes to next */
};

PS_MUST_CHECK int ps_image_table_add_image(struct ps_image_table *table, const char *path,
                                           struct ps_error *err);

/* Reads the whole file. The sink lends the options of CSV. */
PS_MUST_CHECK int ps_image_table_add_csv(struct ps_image_table *table, struct ps_sink *sink,
                                         const struct ps_walk_entry *entry);
void ps_image_table_free(struct ps_image_table *table);

/* A file's name without an image's extension. */
struct ps_span ps_image_table_stem(struct ps_span name);
