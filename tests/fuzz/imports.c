/* Other people's data and weights. The input's first part says how to import them, and the rest
 * are files as wrap.h has them. What an import writes must read back. */
#include "bench.h"
#include "convert/onnx/export.h"
#include "convert/onnx/import.h"
#include "convert/weights.h"
#include "data/shard_reader.h"
#include "drive.h"
#include "import/import.h"
#include "os/install_paths.h"
#include "target.h"
#include "wrap.h"

#include <math.h>

struct request {
    struct ps_import import;
    bool names_folder; /* and not each file in it */
    bool comes_again;  /* with --like the first result */
};

#define AT(member) offsetof(struct request, import.member)

static const struct ps_option options[] = {
    {"folder", PS_OPTION_FLAG, offsetof(struct request, names_folder)},
    {"like", PS_OPTION_FLAG, offsetof(struct request, comes_again)},
    {"format", PS_OPTION_CHOICE, AT(format), PS_IMPORT_FORMATS},
    {"split", PS_OPTION_CHOICE, AT(split), PS_IMPORT_SPLITS},
    {"separator", PS_OPTION_CHOICE, AT(separator), PS_IMPORT_SEPARATORS},
    {"decimal", PS_OPTION_CHOICE, AT(decimal), PS_IMPORT_MARKS},
    {"block-size", PS_OPTION_COUNT, AT(block_size), .low = 64, .high = 1e6},
    {"skip-bad", PS_OPTION_COUNT, AT(skip_bad)},
    {"header-line", PS_OPTION_COUNT, AT(header_line), .low = 1, .high = 1e6},
    {"data-line", PS_OPTION_COUNT, AT(data_line), .low = 1, .high = 1e6},
    {"quotes", PS_OPTION_CHOICE, AT(quotes), PS_IMPORT_QUOTES},
    {"no-quotes", PS_OPTION_FLAG, AT(no_quotes)},
    {"map-label", PS_OPTION_LIST, AT(map_label)},
    {"time", PS_OPTION_LIST, AT(time)},
    {"rename", PS_OPTION_PAIRS, AT(rename)},
    {"type", PS_OPTION_PAIRS, AT(type)},
    {"join", PS_OPTION_PAIRS, AT(join)},
    {"label", PS_OPTION_LIST, AT(label)},
    {"target", PS_OPTION_LIST, AT(target)},
    {"classes", PS_OPTION_TEXT, AT(classes)},
    {"fields", PS_OPTION_TEXT, AT(fields)},
    {"drop", PS_OPTION_TEXT, AT(drop)},
    {"resize", PS_OPTION_TEXT, AT(resize)},
    {"columns", PS_OPTION_TEXT, AT(columns)},
    {"missing", PS_OPTION_TEXT, AT(missing)},
    {"encoding", PS_OPTION_TEXT, AT(encoding)},
    {"item-separator", PS_OPTION_TEXT, AT(item_separator)},
    {0},
};

/* Large images and arrays that the options ask for rightly take their time. */
static bool asks_for_much(const struct ps_settings *settings)
{
    for (const struct ps_setting *s = settings->items; s < settings->items + settings->count; s++) {
        double product = 1;
        for (char *at = (char *)s->value; *(at += strcspn(at, "0123456789"));)
            product *= fmax((double)strtoull(at, &at, 10), 1);
        if (strcmp(s->key, "resize") == 0 ? product > 1e3
                                          : strcmp(s->key, "type") == 0 && product > 1e6)
            return true;
    }
    return false;
}

static int import_and_read(struct ps_import import, bool comes_again, struct ps_error *err)
{
    static const struct ps_importer *importer;
    FUZZ_REQUIRE(importer || (importer = ps_install_load_module("import", "ps_importer", err)));
    struct fuzz_file out = fuzz_open_file();
    int result = importer->run(&import, &out.file, &ps_log_null, err);
    if (result == 0) {
        struct ps_shard_reader reader;
        fuzz_must(ps_shard_reader_open(&reader, out.path, err), err);
        while ((result = ps_shard_reader_next(&reader, err)) != 0)
            fuzz_must(result, err);
        FUZZ_REQUIRE(reader.record_count > 0);
        struct ps_import like = {import.paths, &reader.schema,  .format = import.format,
                                 import.split, import.skip_bad, import.unpack_ratio};
        result = comes_again ? import_and_read(like, false, err) : 0;
        ps_shard_reader_close(&reader);
    }
    ps_file_close(&out.file);
    return result;
}

/* The first part has ps-shard's options, as a job file would. */
int fuzz_import(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    struct ps_settings settings = {0};
    struct request r = {.import.unpack_ratio = 500};
    char *text = fuzz_cut_text(&input, FUZZ_BREAK, &arena);
    const char *folder = fuzz_folder();
    int result = -1;
    if (ps_settings_parse(&settings, &arena, "options", text, err) == 0 &&
        ps_options_apply(options, &r, &arena, &settings, err) == 0) {
        r.import.paths = fuzz_write_files(input, &arena);
        r.import.paths = r.names_folder ? (struct ps_texts){&folder, 1} : r.import.paths;
        result = asks_for_much(&settings) ? ps_fail(err, "it asks for too much to be tried")
                                          : import_and_read(r.import, r.comes_again, err);
    }
    ps_arena_free(&arena);
    return result;
}

static int import_weights(const struct ps_file *out, const struct ps_file *in, const char *pairs,
                          struct ps_arena *arena, struct ps_error *err)
{
    struct ps_weights_import_config config = {
        .model = {"fuzz.model", "x = input() | c: conv(2, 2) | n: batch_norm | f: dense(2)\n"
                                "output y = x + sum(categories(\"user\") | t: embed(2), 0)\n"
                                "loss cross_entropy(y, label())"},
        .is_partial = strchr(pairs, '?'),
        .log = &ps_log_null};
    if (ps_weights_detect_format(&config.format, in, err) < 0 ||
        (strchr(pairs, '=') && ps_settings_parse_pairs(&config.renames, arena, pairs, err) < 0))
        return -1;
    config.schema = &ps_dataset_catalog(fuzz_sample_data())->schema;
    if (config.format != PS_WEIGHTS_ONNX)
        return ps_weights_import(out, in, &config, err);
    struct ps_onnx_import_options onnx = {
        .path = in->name, .schema = config.is_partial ? config.schema : NULL, .log = &ps_log_null};
    if (ps_settings_parse_pairs(&onnx.parameters, arena, "mean=[0]", err) < 0)
        return -1;
    return ps_onnx_import(out, in, &onnx, err);
}

/* The first part may have --rename's pairs. A `?` there means --partial, or for ONNX --like. The
 * last file is imported. */
int fuzz_weights(struct ps_span input, struct ps_error *err)
{
    struct ps_arena arena = {0};
    const char *pairs = fuzz_cut_text(&input, FUZZ_BREAK, &arena);
    struct ps_texts paths = fuzz_write_files(input, &arena);
    struct fuzz_file out = fuzz_open_file();
    struct ps_file in = PS_FILE_CLOSED;
    int result = ps_file_open(&in, paths.items[paths.count - 1], err) < 0
                     ? -1
                     : import_weights(&out.file, &in, pairs, &arena, err);
    if (result == 0) {
        struct ps_checkpoint *c = ps_checkpoint_open(out.path, err);
        fuzz_must(c ? ps_onnx_export(c, fuzz_sink(), err) : -1, err);
        ps_checkpoint_close(c);
    }
    ps_file_close(&in);
    ps_file_close(&out.file);
    ps_arena_free(&arena);
    return result;
}
