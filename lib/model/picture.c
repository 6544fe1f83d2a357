/* The functions through which a model takes images of any size. */
#include "model/builder.h"

const struct ps_function ps_picture_functions[] = {{0}};
