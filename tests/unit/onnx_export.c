/* The export to ONNX, read back by the field numbers of onnx.proto. What the graphs compute is
 * checked by tests/peer/onnx_export.py. */
#include "check.h"

#include "convert/onnx/export.h"
#include "model/model.h"

#include <jansson.h>
#include <unistd.h>

enum { KEY_COUNT = 200, WIDTH = 2 };

static const char *kinds[] = {"cat", "\"d\xffg\""};
static struct ps_field fields[] = {
    {"image", PS_FIELD_FEATURE, PS_U8, {3, {2, 2, 3}}},
    {"tags", .form = PS_FORM_TEXTS},
    {"y", PS_FIELD_FEATURE, PS_F64},
    {"label", PS_FIELD_LABEL, PS_I32, .class_count = 2, .class_names = kinds},
};

static const char mixed[] = "a = input() | conv: conv(4, 2) | flatten\n"
                            "b = categories(\"tags\") | aside: embed(2) | sum\n"
                            "c = categories(\"tags\") | rows: embed(2) | flatten\n"
                            "output y = concat(a, c, numbers(\"y\")) | dense(2)\n"
                            "loss cross_entropy(y, label()) + b\n";

/* Each weight is its own offset. The tables have the keys 0 to KEY_COUNT - 1, times a large
 * number; the odd ones wait for admission. */
struct state {
    float piece[PS_DENSE_CHUNK_MAX], row[WIDTH];
    uint64_t keys[KEY_COUNT];
    size_t table, next;
    bool is_cut;
};

static const float *give_piece(void *context, const struct ps_dense_chunk *piece,
                               struct ps_error *err)
{
    struct state *s = context;
    if (s->is_cut && piece->slice.first > 0) {
        ps_error_set(err, PS_ERROR_FAILED, "cut");
        return NULL;
    }
    for (size_t i = piece->slice.first; i < piece->slice.end; i++)
        s->piece[i - piece->slice.first] = piece->vector ? -1 : (float)i;
    return s->piece;
}

static int begin_table(void *context, size_t table, struct ps_table_state *state,
                       struct ps_error *err)
{
    struct state *s = context;
    *state = (struct ps_table_state){PS_NO_DECAY};
    s->table = table;
    s->next = 0;
    return 0;
}

static int give_entry(void *context, struct ps_table_entry *entry, struct ps_error *err)
{
    struct state *s = context;
    if (s->next == KEY_COUNT)
        return 0;
    uint64_t key = s->keys[s->next++];
    s->row[0] = (float)(key % 1000);
    s->row[1] = (float)s->table;
    *entry = (struct ps_table_entry){key, 0, key % 2, key % 2 ? NULL : (const uint8_t *)s->row};
    return 1;
}

static int give_rows(void *context, uint32_t stamp_min, struct ps_entry_stream *rows,
                     struct ps_error *err)
{
    *rows = (struct ps_entry_stream){context, begin_table, give_entry};
    return 0;
}

static int compare_hashes(const void *a, const void *b)
{
    return ps_key_hash(*(const uint64_t *)a) < ps_key_hash(*(const uint64_t *)b) ? -1 : 1;
}

static void save(const struct ps_file *file, const char *text, bool is_cut)
{
    static struct state state;
    struct ps_error err;
    struct ps_arena arena = {0};
    struct ps_model model;
    struct ps_schema schema = {fields, PS_COUNT_OF(fields)};
    struct ps_model_source source = {"test", *text ? text : mixed};
    assert_succeeds(ps_model_build(&model, &arena, &source, &schema, PS_MODEL_EVAL, &err));
    struct ps_saved_table tables[] = {{"sgd", {WIDTH}}, {"sgd", {WIDTH}}};
    struct ps_manifest m = {.fingerprint = "",
                            .model_name = "test",
                            .model_text = text,
                            .schema = schema,
                            .layout = model.layout,
                            .optimizer = "momentum",
                            .vector_count = 2,
                            .tables = tables};
    ps_manifest_divide(&m, 2);
    state.is_cut = is_cut;
    for (size_t i = 0; i < KEY_COUNT; i++)
        state.keys[i] = i * 0x0123456789abcdefU;
    qsort(state.keys, KEY_COUNT, sizeof *state.keys, compare_hashes);
    struct ps_checkpoint_source from = {give_piece, &state, give_rows};
    assert_int_equal(ps_checkpoint_write_stream(file, &m, from, &err), is_cut ? -1 : 0);
    ps_arena_free(&arena);
}

/* *file holds until the next call. It must be empty after a failure. */
static int export(struct ps_span *file, const char *text, bool is_cut, struct ps_error *err)
{
    static uint8_t bytes[1 << 16];
    struct ps_file in, out;
    require(ps_file_open_temporary(&in, err) == 0 && ps_file_open_temporary(&out, err) == 0);
    save(&in, text, is_cut);
    /* One that is far too short for its weights would not even open. */
    require(!is_cut || ftruncate(in.descriptor, 64 << 20) == 0);
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", in.descriptor);
    struct ps_checkpoint *checkpoint = ps_checkpoint_open(path, err);
    require(checkpoint);
    int result = ps_onnx_export(checkpoint, &out, err);
    *file = (struct ps_span){bytes, (size_t)pread(out.descriptor, bytes, sizeof bytes, 0)};
    require(file->size < sizeof bytes && (result == 0) == (file->size > 0));
    ps_checkpoint_close(checkpoint);
    ps_file_close(&in);
    ps_file_close(&out);
    return result;
}

static uint64_t get_varint(struct ps_cursor *cursor)
{
    uint64_t value = 0;
    for (unsigned shift = 0, byte = 0x80; byte & 0x80 && shift < 64; shift += 7) {
        byte = ps_get_u8(cursor);
        value |= (uint64_t)(byte & 0x7f) << shift;
    }
    return value;
}

struct item {
    bool exists;
    uint64_t integer;
    struct ps_span bytes;
};

/* The index-th with that field number. The whole message must be well formed. */
static struct item item_of(struct ps_span message, uint64_t field, size_t index)
{
    struct item found = {0};
    for (struct ps_cursor cursor = {message}; cursor.rest.size > 0;) {
        uint64_t tag = get_varint(&cursor), wire = tag & 7;
        struct item item = {true, wire == 5 ? ps_get_u32(&cursor) : get_varint(&cursor)};
        if (wire == 2)
            item.bytes = ps_get_bytes(&cursor, item.integer);
        require(!cursor.failed && tag >= 8 && (wire == 0 || wire == 2 || wire == 5));
        if (tag >> 3 == field && index-- == 0)
            found = item;
    }
    return found;
}

/* The first of those fields whose own field `key` has that text. */
static struct item find(struct ps_span message, uint64_t field, uint64_t key, const char *text)
{
    struct item item;
    for (size_t i = 0; (item = item_of(message, field, i)).exists; i++) {
        struct ps_span name = item_of(item.bytes, key, 0).bytes;
        if (name.data && name.size == strlen(text) && memcmp(name.data, text, name.size) == 0)
            break;
    }
    return item;
}

static float float_of(struct item tensor, size_t index)
{
    struct ps_span raw = item_of(tensor.bytes, 9, 0).bytes;
    require(raw.data && index < raw.size / sizeof(float));
    return (float)ps_dtype_read(PS_F32, raw.data, index);
}

static struct ps_span export_mixed(void)
{
    struct ps_error err;
    struct ps_span file;
    assert_succeeds(export(&file, mixed, false, &err));
    return file;
}

static void kernels_are_in_onnxs_order(void **state)
{
    struct item weight = find(item_of(export_mixed(), 7, 0).bytes, 5, 8, "conv.weight");
    for (size_t axis = 0; axis < 4; axis++)
        assert_int_equal(item_of(weight.bytes, 1, axis).integer, ((size_t[]){4, 3, 2, 2})[axis]);
    for (size_t i = 0; i < 48; i++) {
        size_t tap = i % 4, in = i / 4 % 3, out = i / 12;
        assert_near(float_of(weight, i), (tap * 3 + in) * 4 + out, 0);
    }
}

static void each_key_leads_to_its_row_and_any_other_to_zeros(void **state)
{
    struct ps_span graph = item_of(export_mixed(), 7, 0).bytes;
    struct ps_span encoder = find(graph, 1, 4, "LabelEncoder").bytes;
    struct ps_span keys = find(encoder, 5, 1, "keys_int64s").bytes;
    struct ps_span numbers = find(encoder, 5, 1, "values_int64s").bytes;
    struct item rows = find(graph, 5, 8, "rows");
    size_t count = 0;
    for (struct item key; (key = item_of(keys, 8, count)).exists; count++) {
        size_t number = item_of(numbers, 8, count).integer;
        assert_near(float_of(rows, WIDTH * number), key.integer % 1000, 0);
        assert_near(float_of(rows, WIDTH * number + 1), 1, 0);
    }
    assert_int_equal(count, KEY_COUNT / 2);
    assert_int_equal(item_of(rows.bytes, 1, 0).integer, count + 1);
    struct item otherwise = item_of(find(encoder, 5, 1, "default_int64").bytes, 3, 0);
    assert_true(otherwise.exists);
    assert_near(float_of(rows, WIDTH * otherwise.integer + 1), 0, 0);
    assert_false(find(graph, 5, 8, "aside").exists); /* only the loss reads it */
}

static void the_contract_names_inputs_and_classes(void **state)
{
    struct ps_span file = export_mixed();
    struct ps_span text = item_of(find(file, 14, 1, "pskit.contract").bytes, 2, 0).bytes;
    json_t *found = json_loadb((const char *)text.data, text.size, 0, NULL);
    char quoted[] = "{'format': 1, 'inputs': ["
                    "{'name': 'image', 'kind': 'values', 'shape': [2, 2, 3], 'field': 'image',"
                    " 'type': 'u8'},"
                    "{'name': 'y_2', 'kind': 'values', 'shape': [], 'field': 'y', 'type': 'f64'},"
                    "{'name': 'tags.keys', 'kind': 'keys', 'shape': null,"
                    " 'parts': [{'field': 'tags', 'type': 'text', 'seed': '4029205728550669204'}]},"
                    "{'name': 'tags.weights', 'kind': 'weights', 'shape': null, 'of': 'tags'}],"
                    "'outputs': [{'name': 'y', 'kind': 'softmax', 'shape': [2], 'label': 'label',"
                    " 'classes': ['cat', '\\'d?g\\'']}]}";
    for (char *at = quoted; (at = strchr(at, '\''));)
        *at = '"';
    json_t *wanted = json_loads(quoted, 0, NULL);
    assert_true(json_equal(found, wanted));
    const json_t *inputs = json_object_get(wanted, "inputs");
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(inputs, i), "name"));
        assert_true(find(item_of(file, 7, 0).bytes, 11, 1, name).exists);
    }
    json_decref(found);
    json_decref(wanted);
}

static void what_cannot_go_is_refused_before_any_byte(void **state)
{
    struct ps_error err;
    struct ps_span file;
    assert_fails(export(&file,
                        "x = input() | dense(1)\n"
                        "output y = binary_cross_entropy(x, numbers(\"y\"))\nloss y",
                        false, &err),
                 "test:2: an output depends on the op `logistic_loss`");
    assert_fails(
        export(&file, "output y = input() | dense(32768) | dense(16384)\nloss sum(y)", true, &err),
        "protobuf limits an ONNX file to 2 GiB");
    assert_fails(export(&file, "output y = input() | dense(65536)\nloss sum(y)", true, &err), "");
    assert_int_equal(err.kind, PS_ERROR_DAMAGED);
    assert_fails(export(&file, "", false, &err), "no model");
}

RUN_TESTS(TEST(kernels_are_in_onnxs_order), TEST(each_key_leads_to_its_row_and_any_other_to_zeros),
          TEST(the_contract_names_inputs_and_classes),
          TEST(what_cannot_go_is_refused_before_any_byte))
