/* Writes a table as Parquet, a row at a time and from front to back, so the file may be a pipe.
 *
 * Pages are plain, compressed with zstd, and have checksums. The writer holds one row group, of at
 * most about 32 MiB. It belongs to one thread. */
#pragma once

#include "os/file.h"

/* With each type, what a value's bytes are. */
enum ps_parquet_type {
    PS_PARQUET_INT32,      /* an int32_t */
    PS_PARQUET_INT64,      /* an int64_t */
    PS_PARQUET_UINT64,     /* a uint64_t */
    PS_PARQUET_FLOAT,      /* a float */
    PS_PARQUET_DOUBLE,     /* a double */
    PS_PARQUET_STRING,     /* any; the column becomes binary if some value is not UTF-8 */
    PS_PARQUET_DATE,       /* an int32_t of days since 1970 */
    PS_PARQUET_TIMESTAMP,  /* an int64_t of microseconds since 1970, in UTC */
    PS_PARQUET_FLOAT_LIST, /* any number of floats */
};

/* Whether a value of the type may have that many bytes. */
bool ps_parquet_type_has_size(enum ps_parquet_type type, size_t size);

struct ps_parquet_column {
    const char *name;
    enum ps_parquet_type type;
};

struct ps_parquet_value {
    struct ps_span bytes;
    bool is_null;
};

/* The value that a variable holds. */
#define PS_PARQUET_VALUE(variable)                                                                 \
    ((struct ps_parquet_value){.bytes = {(const uint8_t *)&(variable), sizeof(variable)}})

struct ps_parquet_writer;

/* Borrows the file, and copies the columns. Fails if two columns have the same name. */
PS_MUST_CHECK struct ps_parquet_writer *
ps_parquet_writer_open(const struct ps_file *file, const struct ps_parquet_column *columns,
                       size_t column_count, struct ps_error *err);

/* Copies a row, which has one value for each column. A value has at most 256 MiB. */
PS_MUST_CHECK int ps_parquet_writer_add(struct ps_parquet_writer *writer,
                                        const struct ps_parquet_value *row, struct ps_error *err);

/* Completes the file if `result` is 0, and frees the writer, which may be NULL. Returns 0 if the
 * file is complete. Every reader refuses an incomplete one. */
PS_MUST_CHECK int ps_parquet_writer_close(struct ps_parquet_writer *writer, int result,
                                          struct ps_error *err);
