/* CRC-32C checksums, as TFRecord, RecordIO and Snappy's frames use them. ISA-L computes them. */
#pragma once

#include "base/bytes.h"

#include <isa-l/crc.h>

/* The span must be under 2 GiB. */
static inline uint32_t ps_crc32c(struct ps_span bytes)
{
    return ~crc32_iscsi((unsigned char *)bytes.data, (int)bytes.size, UINT32_MAX);
}

static inline uint32_t ps_crc32c_masked(struct ps_span bytes)
{
    uint32_t crc = ps_crc32c(bytes);
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}
