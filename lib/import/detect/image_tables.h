/* Decides whether CSV files among images describe them, and which do. */
#pragma once

#include "import/readers/reader.h"

/* Does nothing unless the source's format is PS_IMPORT_IMAGES_CSV, or --like suggests that it is.
 * Otherwise it walks the input and fills source->image_table. If no row names an image and
 * --format was not given, the format becomes PS_IMPORT_IMAGES. */
PS_MUST_CHECK int ps_detect_image_tables(struct ps_walk *walk, struct ps_source *source);
