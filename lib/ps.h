/* libps, the library behind the pskit tools.
 *
 * Only what this header declares is public and stable. */
#ifndef PSKIT_PS_H
#define PSKIT_PS_H

#ifdef __cplusplus
extern "C" {
#endif

/* The release of the loaded library, such as "0.1.0". */
const char *ps_version(void);

#ifdef __cplusplus
}
#endif

#endif
