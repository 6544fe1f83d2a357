/* libps, the library behind the pskit tools.
 *
 * Only what this header declares is public and stable. */
#ifndef PSKIT_PS_H
#define PSKIT_PS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ps_error_kind {
    PS_ERROR_FAILED,
    PS_ERROR_USAGE,   /* the command line, or a call, is wrong: exit status 2 */
    PS_ERROR_PASSING, /* a peer went away, so another try may succeed */
    PS_ERROR_DAMAGED, /* a file of ours is cut or altered */
};

/* A function that fails returns -1 or NULL, and fills one of these with a sentence. */
struct ps_error {
    enum ps_error_kind kind;
    char text[1536];
};

/* The release of the loaded library, such as "0.1.0". */
const char *ps_version(void);

/* Shards. See ps_records(3). */

enum ps_use { PS_USE_INPUT, PS_USE_LABEL, PS_USE_TARGET };

enum ps_holds {
    PS_HOLDS_ARRAY, /* of the field's type and shape; all the others vary in size */
    PS_HOLDS_LIST,  /* any number of the field's type */
    PS_HOLDS_TEXT,  /* UTF-8, with no end mark */
    PS_HOLDS_TEXTS, /* any number of texts, each behind its size in four little-endian bytes */
    PS_HOLDS_BYTES,
    PS_HOLDS_JPEG
};

enum ps_type {
    PS_TYPE_U8,
    PS_TYPE_I8,
    PS_TYPE_I16,
    PS_TYPE_I32,
    PS_TYPE_F32,
    PS_TYPE_F64,
    PS_TYPE_I64
};

/* It points into the handle that filled it. */
struct ps_field_info {
    const char *name;
    int use;   /* an enum ps_use */
    int holds; /* an enum ps_holds */
    int type;  /* an enum ps_type */
    size_t rank;
    const size_t *shape; /* of one record's array */
    size_t class_count;
    const char *const *class_names; /* NULL if the classes are just numbers */
};

/* One field's values for a batch, record after record. It owns nothing. */
struct ps_values {
    const void *data;
    size_t size; /* in bytes */
    /* NULL for arrays. Otherwise record i has the bytes from offsets[i] to offsets[i + 1]. */
    const size_t *offsets;
};

struct ps_records;

/* Each path is a shard, a folder of *.shard, a pipe, or "-". */
struct ps_records *ps_records_open(const char *const *paths, size_t path_count,
                                   struct ps_error *err);
void ps_records_close(struct ps_records *records);

int64_t ps_records_count(const struct ps_records *records, struct ps_error *err);
int ps_records_field_count(const struct ps_records *records, struct ps_error *err);
int ps_records_field(const struct ps_records *records, int field, struct ps_field_info *info,
                     struct ps_error *err);

/* Gives the number of the field with that name. */
int ps_records_find(const struct ps_records *records, const char *name, struct ps_error *err);

/* Bounds the bytes of decoded records that are kept between reads. */
int ps_records_set_cache(struct ps_records *records, size_t size, struct ps_error *err);

/* Fills a column for each field; they hold until the next read. Gives the number of records read,
 * which is below count only at the end of a job's live stream. */
int64_t ps_records_read(struct ps_records *records, const uint64_t *numbers, size_t count,
                        struct ps_values *columns, size_t column_count, struct ps_error *err);

#ifdef __cplusplus
}
#endif

#endif
