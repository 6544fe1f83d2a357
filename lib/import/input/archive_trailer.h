/* The end of an archive with an index, which libarchive takes on trust. */
#pragma once

#include "os/file.h"

/* Fails for a zip, 7z or RAR 5 file that is not one whole archive. libarchive would read what is
 * left of a cut one, and only one of several archives in a row. */
PS_MUST_CHECK int ps_archive_check_trailer(const struct ps_file *file, struct ps_error *err);
