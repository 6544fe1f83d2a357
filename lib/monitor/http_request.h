/* What a stranger has sent to the metrics' port. */
#pragma once

#include "base/bytes.h"

enum { PS_REQUEST_SIZE_MAX = 8192 };

struct ps_request {
    int status; /* of HTTP, that it should get; 0 while more must come */
    bool wants_body;
};

/* Takes all that has come so far, and allocates nothing. */
struct ps_request ps_request_judge(struct ps_span bytes);
