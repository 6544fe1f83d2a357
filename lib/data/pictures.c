#include "data/pictures.h"

struct ps_pictures *ps_pictures_new(const struct ps_picture_plan *plan,
                                    const struct ps_schema *schema, size_t capacity,
                                    size_t thread_count, struct ps_error *err)
{
    ps_error_set(err, PS_ERROR_FAILED, "this pskit cannot decode images");
    return NULL;
}

void ps_pictures_free(struct ps_pictures *pictures)
{
}

int ps_pictures_prepare(struct ps_pictures *pictures, struct ps_batch *batch, struct ps_error *err)
{
    return ps_fail(err, "this pskit cannot decode images");
}
