/* The `metric` statement. */
#include "model/builder.h"

int ps_builder_run_metric(struct ps_builder *b)
{
    return ps_fail(b->err, "a model cannot choose its metrics");
}
