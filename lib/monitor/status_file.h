/* A job's status, as ps-ctl(1) describes it, and its copy in the run folder: status.json, which can
 * be read without the job's key and after the job has ended. */
#pragma once

#include "os/dirfd_path.h"

#include <jansson.h>

#define PS_STATUS_FILE "status.json"

enum { PS_STATUS_FORMAT = 1, PS_STATUS_FILE_EVERY_MS = 2000 };

/* Fails unless the text is a status in a format that this release knows. */
PS_MUST_CHECK json_t *ps_status_parse(struct ps_span text, struct ps_error *err);

bool ps_status_has_ended(const json_t *status);

/* Replaces status.json atomically, without fsync. */
PS_MUST_CHECK int ps_status_file_write(struct ps_dirfd_path run, struct ps_span text,
                                       struct ps_error *err);

/* Returns the status, which the caller owns. Its state is "silent" if the job has not ended but has
 * stopped updating the file. A missing file is PS_ERROR_PASSING. */
PS_MUST_CHECK json_t *ps_status_file_read(const char *run, struct ps_error *err);
