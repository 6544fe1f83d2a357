/* Checks the trailer of a zip, 7z or RAR 5 archive, which libarchive takes on trust. */
#pragma once

#include "os/file.h"

/* Fails unless the file is exactly one complete archive. libarchive would read what is left of a
 * truncated archive, and only one of several concatenated archives. Other formats pass. */
PS_MUST_CHECK int ps_archive_check_trailer(const struct ps_file *file, struct ps_error *err);
