/* libps, the library behind the pskit tools.
 *
 * Only what this header declares is public and stable. */
#ifndef PSKIT_PS_H
#define PSKIT_PS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ps_error_kind {
    PS_ERROR_FAILED,
    PS_ERROR_USAGE,   /* the command line, or a call, is wrong: exit status 2 */
    PS_ERROR_PASSING, /* a peer went away, so another try may succeed */
    PS_ERROR_DAMAGED, /* a file of ours is cut or altered */
};

/* A function that fails returns -1 or NULL, and fills one of these with a sentence. */
struct ps_error {
    enum ps_error_kind kind;
    char text[1536];
};

/* The release of the loaded library, such as "0.1.0". */
const char *ps_version(void);

#ifdef __cplusplus
}
#endif

#endif
