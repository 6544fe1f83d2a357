/* Other people's data sets in, a shard out.
 *
 * The importers are a module, so that only ps-shard loads libarchive. Its symbol `ps_importer` is
 * a struct ps_importer. */
#pragma once

#include "base/log.h"
#include "os/file.h"

#define PS_IMPORT_FORMATS "auto|cifar10|cifar100|idx"
enum ps_import_format { PS_IMPORT_AUTO, PS_IMPORT_CIFAR10, PS_IMPORT_CIFAR100, PS_IMPORT_IDX };

#define PS_IMPORT_SPLITS "auto|train|test|all"
enum ps_import_split { PS_SPLIT_AUTO, PS_SPLIT_TRAIN, PS_SPLIT_TEST, PS_SPLIT_ALL };

struct ps_import {
    struct ps_texts paths; /* files, archives, folders, or "-" */
    unsigned format;       /* an enum ps_import_format */
    unsigned split;        /* an enum ps_import_split */
    const char *label;     /* which of CIFAR-100's two is `label`, or NULL */
    const char *classes;   /* a count, or names with commas, or NULL */
};

struct ps_importer {
    int (*run)(const struct ps_import *import, const struct ps_file *out, const struct ps_log *log,
               struct ps_error *err);
};
