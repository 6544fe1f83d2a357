#include "ps.h"

const char *ps_version(void)
{
    return PS_VERSION;
}
