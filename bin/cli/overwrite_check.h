/* Keeps a command from writing to a file that it reads. Files are compared by device and inode, so
 * no link, folder or redirect hides one. */
#pragma once

#include "cli.h"

/* Fails if standard output, or a file that an option names as an output, is one of the inputs. */
PS_MUST_CHECK int cli_check_outputs(struct cli *cli);

/* Likewise, for a further file that the command will write. */
PS_MUST_CHECK int cli_check_output(struct cli *cli, const char *path);
