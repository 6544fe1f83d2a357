/* Decides whether a file in a folder or an archive may be ignored, if it is not of the import's
 * format.
 *
 * Notes, checksums and the like are counted and left out. A file that may hold records stops the
 * import, so that no record is lost in silence, unless --format has chosen among the formats and
 * the file is plainly of another. */
#pragma once

#include "import/input/directory_walk.h"
#include "import/sink/state.h"

/* Starts zeroed but for its sink, which lends the options, the arena and the error. */
struct ps_ignored {
    struct ps_sink *sink;
    enum ps_import_format format; /* the import's */
    size_t count;                 /* in the latest pass */
    const char *example;          /* the first, or NULL */
    size_t imported_count, image_count;
    const char *image_example;

    /* Names without their digits, and extensions. An ignored file that shares one with an imported
     * file is likely a damaged part of the same data set, whichever of the two comes first. */
    struct ps_ignored_patterns {
        struct ps_dictionary patterns;
        struct ps_texts names; /* the first file of each pattern */
    } imported, ignored;
};

void ps_ignored_start_pass(struct ps_ignored *ignored, enum ps_import_format format);
/* Fails if there were as many ignored images as imported files. */
PS_MUST_CHECK int ps_ignored_end_pass(const struct ps_ignored *ignored);
void ps_ignored_free(struct ps_ignored *ignored);

/* Call for each file whose records are imported. */
PS_MUST_CHECK int ps_ignored_note_imported(struct ps_ignored *ignored,
                                           const struct ps_walk_entry *entry);

/* Call for each other file that the user has not named. `kind` is from ps_detect_file_kind. Fails
 * if the file may hold records. */
PS_MUST_CHECK int ps_ignored_add(struct ps_ignored *ignored, const struct ps_walk_entry *entry,
                                 int kind);
