/* Chooses the format of a whole import from its first files, when --format is not given. */
#pragma once

#include "import/input/directory_walk.h"

/* Makes a short walk of its own. Gives a format's family, and fails if the files disagree. */
PS_MUST_CHECK int ps_detect_dataset_format(struct ps_walk *walk, enum ps_import_format *format);
