/* Turns libjpeg's complaints into errors, and bounds its work. It is no part of libps: each module
 * that links libjpeg has it. */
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

/* Gives what a codec takes as its `err`. */
struct jpeg_error_mgr *ps_jpeg_guard_init(struct ps_jpeg_guard *guard, struct ps_error *err);

/* Creates a codec that has been given an armed guard, to read the file. */
void ps_jpeg_open(struct jpeg_decompress_struct *codec, struct ps_span file);

/* As jpeg_read_header. It also fails if the image is over the limits, or if the rest of the file is
 * too short for it, so that no memory is set aside on the header's word alone. */
void ps_jpeg_read_header(struct jpeg_decompress_struct *codec);
