/* Our own files, from sections as sections.h has them. */
#include "bench.h"
#include "checkpoint/average.h"
#include "checkpoint/diff.h"
#include "convert/onnx/export.h"
#include "convert/weights.h"
#include "data/field_profile.h"
#include "data/shuffle.h"
#include "data/train_test_split.h"
#include "drive.h"
#include "sections.h"
#include "target.h"

/* As `ps-shard info --profile`, `split --stratify` and `shuffle` read it. */
static int read_in_order(const struct ps_texts *paths, struct ps_error *err)
{
    struct ps_shard_concat sequence;
    struct ps_split split = {0};
    int result = ps_shard_concat_open(&sequence, paths, true, err);
    if (result == 0) {
        struct ps_arena arena = {0};
        struct ps_data_profile profile;
        result = ps_data_profile_read(&profile, &arena, &sequence, 1, 0, err) < 0
                     ? -1
                     : ps_shard_concat_rewind(&sequence, err);
        ps_arena_free(&arena);
    }
    if (result == 0) {
        struct ps_arena arena = {0};
        struct ps_split_config rules = {.fraction = 0.5};
        rules.field = ps_arena_print(&arena, err, "%s", sequence.schema.fields[0].name);
        /* It may well refuse that field. */
        result = ps_split_open(&split, rules, &sequence, err) < 0
                     ? ps_shard_concat_rewind(&sequence, err)
                     : 0;
        ps_arena_free(&arena);
    }
    if (result == 0) {
        struct ps_shard_writer *writer = ps_shard_writer_open(fuzz_sink(), &sequence.schema, err);
        fuzz_must(writer ? 0 : -1, err);
        result = ps_shard_writer_close(writer, ps_shuffle(&sequence, writer, 1, 1 << 20, err), err);
    }
    ps_split_close(&split);
    ps_shard_concat_close(&sequence);
    return result;
}

/* A digit that chooses a model to learn from it, and then the sections. */
int fuzz_shard(struct ps_span input, struct ps_error *err)
{
    static const char *const models[] = {
        "x = numbers(fields(kind=\"integer real\"), log=true)\n",
        "x = categories(fields() - fields(kind=\"jpeg\"), \"mean\") | embed(2)\n",
        "x = buckets(fields(kind=\"integer real\")) | embed(2)\n",
        "x = image(3)\n",
    };
    struct ps_cursor in = {input};
    struct ps_arena arena = {0};
    struct ps_model_source source = {"fuzz.model",
                                     ps_arena_print(&arena, err,
                                                    "%sif data_classes(0)\n"
                                                    "output y = x | dense(data_classes(0))\n"
                                                    "loss cross_entropy(y, label())\nelse\n"
                                                    "output y = x | dense(count(label()))\n"
                                                    "loss squared_error(y, label())\nend",
                                                    models[ps_get_u8(&in) % PS_COUNT_OF(models)])};
    const char *path = fuzz_fold_sections(in.rest, false, &arena);
    struct ps_texts paths = {&path, 1};
    struct ps_metrics score = {0};
    struct ps_dataset *data = ps_dataset_open(&paths, NULL, err);
    int result = data ? fuzz_drive(&source, data, &score, err) : -1;
    result = read_in_order(&paths, result < 0 ? &(struct ps_error){0} : err) < 0 ? -1 : result;
    ps_metrics_clear(&score);
    ps_dataset_close(data);
    ps_arena_free(&arena);
    return result;
}

static int use_twice(uint8_t use, struct ps_checkpoint *c, struct ps_error *err)
{
    struct ps_checkpoint *both[] = {c, ps_checkpoint_open(ps_checkpoint_path(c), err)};
    struct ps_arena arena = {0};
    fuzz_must(both[1] ? 0 : -1, err);
    int result = use == 'a'
                     ? ps_checkpoint_average(fuzz_sink(), both, 2, err)
                     : ps_checkpoint_compare(&(struct ps_differences){0}, &arena, c, both[1], err);
    ps_arena_free(&arena);
    ps_checkpoint_close(both[1]);
    return result;
}

static int use_checkpoint(uint8_t use, struct ps_checkpoint *c, struct ps_error *err)
{
    if (fuzz_model_is_slow(ps_checkpoint_manifest(c)->model_text))
        return ps_fail(err, "its model repeats too much to be tried");
    switch (use) {
    case 'a':
    case 'd':
        return use_twice(use, c, err);
    case 'c':
        return ps_checkpoint_copy(c, fuzz_sink(), err);
    case 'h':
        return ps_checkpoint_hash(c, &(struct ps_state_hash){0}, err);
    case 'n':
        return ps_weights_export(fuzz_sink(), c,
                                 &(struct ps_weights_export_config){PS_WEIGHTS_NPZ, 1}, err);
    case 'o':
        return ps_onnx_export(c, fuzz_sink(), err);
    case 's':
        return ps_weights_export(fuzz_sink(), c, &(struct ps_weights_export_config){0}, err);
    default:
        return ps_checkpoint_verify(c, NULL, err);
    }
}

/* A letter for what ps-ckpt is to do, `/` for a folder or else another byte, and the sections. */
int fuzz_checkpoint(struct ps_span input, struct ps_error *err)
{
    struct ps_cursor in = {input};
    struct ps_arena arena = {0};
    uint8_t use = ps_get_u8(&in), form = ps_get_u8(&in);
    struct ps_checkpoint *c =
        ps_checkpoint_open(fuzz_fold_sections(in.rest, form == '/', &arena), err);
    int result = c ? use_checkpoint(use, c, err) : -1;
    ps_checkpoint_close(c);
    ps_arena_free(&arena);
    return result;
}
