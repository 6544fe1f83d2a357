/* Writes a job's status in Prometheus's text exposition format. pskit-events(5) lists the
 * metrics. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* If workers or servers share a name, they are renamed in `status`, to keep their series apart. */
void ps_prometheus_write(FILE *out, json_t *status);
