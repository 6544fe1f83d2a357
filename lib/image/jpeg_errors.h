/* Turns libjpeg's errors and serious warnings into a ps_error, and bounds the time and memory that
 * a hostile file can take. This file is not part of libps; each module that links libjpeg compiles
 * it. */
#pragma once

#include "base/bytes.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

/* On a failure, libjpeg fills the error and jumps to `exit`, which the caller must have set. */
struct ps_jpeg_guard {
    struct jpeg_error_mgr errors; /* first, so that libjpeg's pointer leads here */
    struct jpeg_progress_mgr progress;
    jmp_buf exit;
    struct ps_error *err;
};

/* Returns the value for a codec's `err` member. */
struct jpeg_error_mgr *ps_jpeg_guard_init(struct ps_jpeg_guard *guard, struct ps_error *err);

/* Creates a decompressor for the file and reads its header. codec->err must come from
 * ps_jpeg_guard_init. It also fails if the image is over the limits, or if the rest of the file is
 * too short for it, so that a forged header allocates no memory. Returns the EXIF orientation,
 * which is upright unless `reads_exif`. */
unsigned ps_jpeg_open(struct jpeg_decompress_struct *codec, struct ps_span file, bool reads_exif);
