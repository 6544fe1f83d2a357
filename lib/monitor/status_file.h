/* A job's status, as ps-ctl(1) describes it, and its copy in the run folder. */
#pragma once

#include "os/location.h"

#include <jansson.h>

enum { PS_STATUS_FORMAT = 1, PS_STATUS_FILE_EVERY_MS = 2000 };

/* Fails unless the text is a status in a format that this release knows. */
PS_MUST_CHECK json_t *ps_status_parse(struct ps_span text, struct ps_error *err);

bool ps_status_has_ended(const json_t *status);

/* Readers see the old text or the new. It is not synced. */
PS_MUST_CHECK int ps_status_file_post(struct ps_location run, struct ps_span text,
                                      struct ps_error *err);

/* The state is "silent" if a job has not ended, and posts no more. The lack of a status is
 * PS_ERROR_PASSING. */
PS_MUST_CHECK json_t *ps_status_file_read(const char *run, struct ps_error *err);
