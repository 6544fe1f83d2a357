#include "import/readers/parquet/schema.h"

#include "import/parse/strings.h"
#include "import/sink/columns.h"

enum { DEPTH_MAX = 64, INT96_SIZE = 12, UUID_SIZE = 16, SCALE_MAX = 1000, NO_TYPE = -1 };

struct element {
    struct ps_span name;
    int32_t physical, type_length, repetition, child_count, converted, scale;
    int logical, unit;
    bool is_signed;
};

/* What an element's parent makes of it. */
enum role {
    ROLE_MEMBER,     /* of a struct */
    ROLE_LIST_ITEMS, /* the repeated field within a list */
    ROLE_MAP_ITEMS,
    ROLE_WRAPPED, /* the only field within ROLE_LIST_ITEMS or ROLE_MAP_ITEMS */
    ROLE_KEY,
    ROLE_VALUE,
};

struct walk {
    struct ps_parquet_schema *schema;
    struct ps_cursor *in;
    size_t element_count; /* not yet read */
    struct ps_buffer name;
    struct ps_arena *arena;
    struct ps_error *err;
};

static int read_union(struct ps_thrift_reader choice)
{
    int id = 0;
    while (ps_thrift_next(&choice))
        id = choice.id;
    return id;
}

static void read_logical_type(struct element *element, struct ps_thrift_reader choice)
{
    while (ps_thrift_next(&choice)) {
        element->logical = choice.id;
        for (struct ps_thrift_reader type = ps_thrift_get_struct(&choice); ps_thrift_next(&type);) {
            if (choice.id == PS_LOGICAL_DECIMAL && type.id == PS_DECIMAL_TYPE_SCALE)
                element->scale = ps_thrift_get_i32(&type);
            else if (choice.id == PS_LOGICAL_TIMESTAMP && type.id == PS_TIME_TYPE_UNIT)
                element->unit = read_union(ps_thrift_get_struct(&type));
            else if (choice.id == PS_LOGICAL_INTEGER && type.id == PS_INT_TYPE_IS_SIGNED)
                element->is_signed = ps_thrift_get_bool(&type);
        }
    }
}

/* A file of an older writer has only the converted type. */
static void adopt_converted_type(struct element *element)
{
    switch (element->converted) {
    case PS_CONVERTED_MAP:
    case PS_CONVERTED_MAP_KEY_VALUE: /* which some writers put in the place of MAP */
        element->logical = PS_LOGICAL_MAP;
        break;
    case PS_CONVERTED_LIST:
        element->logical = PS_LOGICAL_LIST;
        break;
    case PS_CONVERTED_DECIMAL:
        element->logical = PS_LOGICAL_DECIMAL;
        break;
    case PS_CONVERTED_DATE:
        element->logical = PS_LOGICAL_DATE;
        break;
    case PS_CONVERTED_TIMESTAMP_MILLIS:
    case PS_CONVERTED_TIMESTAMP_MICROS:
        element->logical = PS_LOGICAL_TIMESTAMP;
        element->unit = element->converted - PS_CONVERTED_TIMESTAMP_MILLIS + PS_PARQUET_MILLIS;
        break;
    case PS_CONVERTED_UINT_32:
    case PS_CONVERTED_UINT_64:
        element->logical = PS_LOGICAL_INTEGER;
        element->is_signed = false;
        break;
    default:
        break;
    }
}

static struct element read_element(struct ps_cursor *in)
{
    struct element element = {
        .physical = NO_TYPE, .converted = PS_CONVERTED_NONE, .is_signed = true};
    int32_t *const integers[] = {[PS_SCHEMA_ELEMENT_TYPE] = &element.physical,
                                 [PS_SCHEMA_ELEMENT_TYPE_LENGTH] = &element.type_length,
                                 [PS_SCHEMA_ELEMENT_REPETITION] = &element.repetition,
                                 [PS_SCHEMA_ELEMENT_NUM_CHILDREN] = &element.child_count,
                                 [PS_SCHEMA_ELEMENT_CONVERTED_TYPE] = &element.converted,
                                 [PS_SCHEMA_ELEMENT_SCALE] = &element.scale};
    for (struct ps_thrift_reader field = {.in = in}; ps_thrift_next(&field);) {
        if (field.id == PS_SCHEMA_ELEMENT_NAME)
            element.name = ps_thrift_get_binary(&field);
        else if (field.id == PS_SCHEMA_ELEMENT_LOGICAL_TYPE)
            read_logical_type(&element, ps_thrift_get_struct(&field));
        else if (field.id > 0 && field.id < (int)PS_COUNT_OF(integers))
            *integers[field.id] = ps_thrift_get_i32(&field);
    }
    if (!element.logical)
        adopt_converted_type(&element);
    ps_cursor_require(in, element.child_count >= 0 && element.repetition >= PS_PARQUET_REQUIRED &&
                              element.repetition <= PS_PARQUET_REPEATED);
    return element;
}

/* An annotation that is unknown, or that does not suit the physical type, is ignored. */
static enum ps_parquet_meaning meaning_of(const struct element *element)
{
    bool is_integer =
        element->physical == PS_PHYSICAL_INT32 || element->physical == PS_PHYSICAL_INT64;
    bool is_fixed = element->physical == PS_PHYSICAL_FIXED_LEN_BYTE_ARRAY;
    if (element->physical == PS_PHYSICAL_BOOLEAN)
        return PS_MEANING_BOOLEAN;
    if (element->physical == PS_PHYSICAL_INT96)
        return PS_MEANING_INT96_TIME;
    if (element->physical == PS_PHYSICAL_FLOAT || element->physical == PS_PHYSICAL_DOUBLE)
        return PS_MEANING_FLOAT;
    if (element->logical == PS_LOGICAL_DECIMAL)
        return PS_MEANING_DECIMAL;
    if (is_integer &&
        (element->logical == PS_LOGICAL_DATE || element->logical == PS_LOGICAL_TIMESTAMP))
        return PS_MEANING_TIME;
    if (is_integer)
        return element->is_signed ? PS_MEANING_SIGNED : PS_MEANING_UNSIGNED;
    if (is_fixed && element->logical == PS_LOGICAL_FLOAT16 && element->type_length == 2)
        return PS_MEANING_FLOAT16;
    if (is_fixed && element->logical == PS_LOGICAL_UUID && element->type_length == UUID_SIZE)
        return PS_MEANING_UUID;
    return PS_MEANING_STRING;
}

static bool is_valid_leaf(const struct element *element)
{
    bool has_unit = element->unit >= PS_PARQUET_MILLIS && element->unit <= PS_PARQUET_NANOS;
    bool has_scale = element->scale >= 0 && element->scale <= SCALE_MAX;
    return element->physical >= 0 && element->physical <= PS_PHYSICAL_FIXED_LEN_BYTE_ARRAY &&
           (element->physical != PS_PHYSICAL_FIXED_LEN_BYTE_ARRAY || element->type_length > 0) &&
           (element->logical != PS_LOGICAL_TIMESTAMP || has_unit) &&
           (element->logical != PS_LOGICAL_DECIMAL || has_scale);
}

static int add_leaf(struct walk *walk, const struct element *element, struct ps_parquet_leaf leaf)
{
    static const enum ps_time_unit units[] = {[PS_PARQUET_MILLIS] = PS_TIME_MILLISECONDS,
                                              [PS_PARQUET_MICROS] = PS_TIME_MICROSECONDS,
                                              [PS_PARQUET_NANOS] = PS_TIME_NANOSECONDS};
    struct ps_parquet_schema *schema = walk->schema;
    if (!ps_cursor_require(walk->in, is_valid_leaf(element)))
        return 0;
    if (schema->leaf_count == PS_COLUMNS_MAX)
        return ps_fail(walk->err, "it is over the limit of %d columns", PS_COLUMNS_MAX);
    leaf.physical = (enum ps_parquet_physical_type)element->physical;
    if (leaf.physical == PS_PHYSICAL_INT96)
        leaf.fixed_size = INT96_SIZE;
    if (leaf.physical == PS_PHYSICAL_FIXED_LEN_BYTE_ARRAY)
        leaf.fixed_size = (size_t)element->type_length;
    leaf.meaning = meaning_of(element);
    leaf.scale = element->scale;
    leaf.unit = element->logical == PS_LOGICAL_TIMESTAMP ? units[element->unit] : PS_TIME_DAYS;
    leaf.name = ps_arena_copy(walk->arena, walk->name.data, walk->name.size, walk->err);
    if (!leaf.name)
        return -1;
    return PS_ARENA_APPEND(walk->arena, schema->leaves, schema->leaf_count, leaf, walk->err);
}

/* The standard list has a repeated group around each item. In the older forms, which
 * LogicalTypes.md tells apart by these names, the repeated field is the item itself. */
static bool is_wrapper(const struct element *items)
{
    struct ps_span name = items->name;
    bool is_tuple = name.size > 6 && ps_string_is(ps_string_from(name, name.size - 6), "_tuple");
    return items->child_count == 1 && !ps_string_is(name, "array") && !is_tuple;
}

static enum role role_of_child(const struct element *parent, enum role role,
                               const struct element *child, int32_t index)
{
    bool is_only_repeated = parent->child_count == 1 && child->repetition == PS_PARQUET_REPEATED;
    if (role == ROLE_MAP_ITEMS && parent->child_count == 1)
        return ROLE_WRAPPED; /* a set */
    if (role == ROLE_MAP_ITEMS && parent->child_count == 2)
        return index == 0 ? ROLE_KEY : ROLE_VALUE;
    if (is_only_repeated && parent->logical == PS_LOGICAL_LIST)
        return ROLE_LIST_ITEMS;
    if (is_only_repeated && parent->logical == PS_LOGICAL_MAP)
        return ROLE_MAP_ITEMS;
    if (role == ROLE_LIST_ITEMS && is_wrapper(parent) && !is_only_repeated)
        return ROLE_WRAPPED;
    return ROLE_MEMBER;
}

static int extend_name(struct walk *walk, const struct element *element, enum role role,
                       size_t depth)
{
    struct ps_span part = ps_string_trim(element->name);
    if (role == ROLE_KEY || role == ROLE_VALUE)
        part = ps_text_span(role == ROLE_KEY ? "key" : "value");
    else if (role != ROLE_MEMBER)
        return 0;
    if (walk->name.size + part.size > PS_NAME_SIZE_MAX || !ps_string_is_utf8(part))
        return ps_fail(walk->err, "the name of the column `%s` is not UTF-8 of up to %d bytes",
                       ps_string_quote(part).text, PS_NAME_SIZE_MAX);
    if (depth > 0)
        ps_put_u8(&walk->name, '.');
    ps_put_bytes(&walk->name, part.data, part.size);
    return ps_buffer_check(&walk->name, walk->err);
}

static int count_levels(struct walk *walk, const struct element *element,
                        struct ps_parquet_leaf *path, size_t depth)
{
    bool is_repeated = element->repetition == PS_PARQUET_REPEATED;
    if (depth == DEPTH_MAX || (is_repeated && path->list_depth == PS_RANK_MAX))
        return ps_fail(walk->err, "`%s` is nested beyond the limit of %d lists or %d groups",
                       ps_string_quote(ps_buffer_span(&walk->name)).text, PS_RANK_MAX, DEPTH_MAX);
    if (element->repetition != PS_PARQUET_REQUIRED)
        path->value_level++;
    if (is_repeated)
        path->item_levels[path->list_depth++] = path->value_level;
    return 0;
}

/* The elements are stored depth first. `path` has the levels down to the parent. */
static int read_children(struct walk *walk, const struct element *parent, enum role role,
                         const struct ps_parquet_leaf *path, size_t depth)
{
    size_t name_size = walk->name.size;
    for (int32_t i = 0; i < parent->child_count; i++) {
        struct element child = read_element(walk->in);
        if (!ps_cursor_require(walk->in, walk->element_count-- > 0))
            return 0;
        enum role child_role = role_of_child(parent, role, &child, i);
        struct ps_parquet_leaf leaf = *path;
        walk->name.size = name_size;
        if (extend_name(walk, &child, child_role, depth) < 0 ||
            count_levels(walk, &child, &leaf, depth) < 0)
            return -1;
        bool is_group = child.child_count > 0 || child.physical == NO_TYPE;
        int result = is_group ? read_children(walk, &child, child_role, &leaf, depth + 1)
                              : add_leaf(walk, &child, leaf);
        if (result < 0)
            return -1;
    }
    return 0;
}

int ps_parquet_schema_read(struct ps_parquet_schema *schema, struct ps_thrift_reader *metadata,
                           struct ps_arena *arena, struct ps_error *err)
{
    struct walk walk = {.schema = schema, .in = metadata->in, .arena = arena, .err = err};
    *schema = (struct ps_parquet_schema){0};
    walk.element_count = ps_thrift_get_structs(metadata);
    ps_cursor_require(walk.in, walk.element_count-- > 0);
    struct element root = {.child_count = read_element(walk.in).child_count};
    int result = read_children(&walk, &root, ROLE_MEMBER, &(struct ps_parquet_leaf){0}, 0);
    ps_cursor_require(walk.in, walk.element_count == 0);
    ps_buffer_free(&walk.name);
    return result;
}
