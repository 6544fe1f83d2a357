/* A Parquet file's schema, as the list of its leaves. Each leaf is stored as one column.
 *
 * A leaf is named by its path, with dots between the names, as in JSON Lines. The groups that only
 * spell a list or a map are left out. So a list of structs gives a list for each member, and the
 * map m gives the lists m.key and m.value. */
#pragma once

#include "parquet/format.h"
#include "parquet/thrift.h"
#include "schema/timestamp.h"
#include "tensor/shape.h"

/* What a leaf's physical values stand for. */
enum ps_parquet_meaning {
    PS_MEANING_BOOLEAN,
    PS_MEANING_SIGNED, /* also a time of day and a duration */
    PS_MEANING_UNSIGNED,
    PS_MEANING_FLOAT,
    PS_MEANING_FLOAT16,
    PS_MEANING_DECIMAL,
    PS_MEANING_TIME, /* a date or a timestamp */
    PS_MEANING_INT96_TIME,
    PS_MEANING_STRING, /* also any other bytes */
    PS_MEANING_UUID,
};

struct ps_parquet_leaf {
    const char *name;
    enum ps_parquet_physical_type physical;
    size_t fixed_size; /* of an INT96 or a FIXED_LEN_BYTE_ARRAY, and else 0 */
    enum ps_parquet_meaning meaning;
    int scale;              /* of a decimal */
    enum ps_time_unit unit; /* of a time */

    /* A definition level counts the optional and repeated fields of the path that are there. */
    uint8_t value_level;              /* the highest: the leaf is not null */
    uint8_t list_depth;               /* the highest repetition level */
    uint8_t item_levels[PS_RANK_MAX]; /* from which each list has an item, the outermost first */
};

static inline bool ps_parquet_has_flat_strings(const struct ps_parquet_leaf *leaf)
{
    return leaf->meaning == PS_MEANING_STRING && leaf->list_depth == 0;
}

struct ps_parquet_schema {
    struct ps_parquet_leaf *leaves;
    size_t leaf_count;
};

/* Reads the current field of the FileMetaData. The caller checks the cursor too. */
PS_MUST_CHECK int ps_parquet_schema_read(struct ps_parquet_schema *schema,
                                         struct ps_thrift_reader *metadata, struct ps_arena *arena,
                                         struct ps_error *err);
