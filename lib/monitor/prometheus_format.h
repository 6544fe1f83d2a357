/* A job's status in Prometheus's text format. pskit-events(5) lists the metrics. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* It may change the names of members, to keep them apart. */
void ps_exposition_write(FILE *out, json_t *status);
