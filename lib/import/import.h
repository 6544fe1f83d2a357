/* Imports a data set into a shard. ps-shard(1) describes the formats and the options.
 *
 * The importer is a module, so that only ps-shard loads libarchive and the image libraries. The
 * module's symbol `ps_importer` is a struct ps_importer. An import reads and logs on the caller's
 * thread, and starts others to parse and compress. Its output does not depend on their number. */
#pragma once

#include "base/log.h"
#include "os/file.h"
#include "schema/schema.h"

#define PS_IMPORT_FORMATS                                                                          \
    "auto|csv|tsv|jsonl|libsvm|libfm|libffm|vw|movielens|tfrecord|recordio|numpy|images|"          \
    "images-csv|webdataset|cifar10|cifar100|idx|parquet"
enum ps_import_format {
    PS_IMPORT_AUTO,
    PS_IMPORT_CSV,
    PS_IMPORT_TSV,
    PS_IMPORT_JSONL,
    PS_IMPORT_LIBSVM,
    PS_IMPORT_LIBFM,
    PS_IMPORT_LIBFFM,
    PS_IMPORT_VW,
    PS_IMPORT_MOVIELENS,
    PS_IMPORT_TFRECORD,
    PS_IMPORT_RECORDIO,
    PS_IMPORT_NUMPY,
    PS_IMPORT_IMAGES,
    PS_IMPORT_IMAGES_CSV,
    PS_IMPORT_WEBDATASET,
    PS_IMPORT_CIFAR10,
    PS_IMPORT_CIFAR100,
    PS_IMPORT_IDX,
    PS_IMPORT_PARQUET,
    PS_IMPORT_FORMAT_COUNT,
};

#define PS_IMPORT_SPLITS "auto|train|valid|test|all"
enum ps_import_split { PS_SPLIT_AUTO, PS_SPLIT_TRAIN, PS_SPLIT_VALID, PS_SPLIT_TEST, PS_SPLIT_ALL };

#define PS_IMPORT_SEPARATORS "auto|comma|semicolon|tab|bar|space|::"
#define PS_IMPORT_SEPARATOR_BYTES "\0,;\t| :"

/* How a quote is written within a quoted cell: doubled as in RFC 4180, or behind a backslash as
 * Spark does. */
#define PS_IMPORT_QUOTES "auto|double|backslash"
enum ps_import_quotes { PS_QUOTES_AUTO, PS_QUOTES_DOUBLE, PS_QUOTES_BACKSLASH };

/* The decimal mark. The two values also serve as the bits of a set. */
#define PS_IMPORT_MARKS "auto|point|comma"
enum ps_import_mark { PS_MARK_AUTO, PS_MARK_POINT, PS_MARK_COMMA };

/* The options of an import. A member that is NULL or 0 was not given. */
struct ps_import {
    struct ps_texts paths; /* files, archives, folders, or "-" */
    const struct ps_schema *like;
    const char *id; /* a field of `like` that must be found */
    bool keeps_new; /* columns that `like` does not know are inferred, and follow its fields */
    unsigned format, split;
    uint64_t skip_bad, unpack_ratio;

    /* Fields. Each text is a comma-separated list. */
    const char *classes, *fields, *drop;
    struct ps_texts label, target; /* each item is a column, or else a list of columns */
    struct ps_settings rename, type, join;
    struct ps_texts map_label, time;
    const char *resize;

    /* Text formats. */
    const char *columns, *missing, *encoding, *item_separator;
    unsigned separator, quotes, decimal;
    uint64_t header_line, data_line;
    bool no_quotes;

    bool is_output_atomic; /* so nobody can read it before it is complete */
    size_t thread_count;   /* by default, one for each core */
    size_t block_size;     /* of the input that a thread takes at once; tests make it small */
};

struct ps_importer {
    int (*run)(const struct ps_import *import, const struct ps_file *out, const struct ps_log *log,
               struct ps_error *err);
};
