/* Expands host lists in Slurm's compressed syntax, for SLURM_JOB_NODELIST and --hosts, without a
 * need for scontrol: `head,n[01-03,07],rack[1-2]-gpu[0-3]`. */
#pragma once

#include "base/option.h"

enum { PS_HOST_LIST_MAX = 1 << 16 };

/* Appends the host names in order. There is at least one, and each is valid for ps_address_join. */
PS_MUST_CHECK int ps_host_list_expand(struct ps_texts *hosts, struct ps_arena *arena,
                                      const char *list, struct ps_error *err);
