/* Runs an import: detects the format, and hands each file to its reader, once to infer the schema
 * and once to write the shard. Then logs a summary. */
#include "base/oom_detection.h"
#include "import/detect/data_split.h"
#include "import/detect/dataset_format.h"
#include "import/detect/file_format.h"
#include "import/detect/ignored_files.h"
#include "import/detect/image_tables.h"
#include "import/schema/option_checks.h"
#include "import/schema/reference_schema.h"
#include "import/schema/schema_builder.h"
#include "os/file_id.h"

#include <unistd.h>

enum { FIELDS_SHOWN = 100, CLASSES_SHOWN = 20, NAME_WIDTH_MAX = 32 }; /* in the summary */

struct run {
    struct ps_source source;
    struct ps_walk walk;
    struct ps_ignored ignored;
    struct ps_data_split split;
    struct ps_import options; /* whose `like` gains the new columns under --keep-new */
    struct ps_schema widened, extended;
    struct ps_arena arena; /* for `widened`, which outlives a sink */
    bool has_met_table;    /* that was not of the import's format */

    /* The lines that an import has logged while it might yet start again. */
    const struct ps_log *log;
    struct ps_dictionary logged;
};

static bool needs_random_access(enum ps_import_format format)
{
    return !ps_formats[format].read_text && !ps_formats[format].read_file;
}

/* For a file that the user has named, and that is not of the import's format. */
static int refuse_named(struct ps_source *source, const struct ps_walk_entry *entry, int kind)
{
    const char *name = entry->stream->name, *advice = ps_detect_unsupported(entry->stream->ahead);
    if (kind > 0)
        return ps_fail_usage(source->sink.err,
                             "%s is %s, and the files before it are %s; name the files, or choose "
                             "with --format",
                             name, ps_formats[kind].name, ps_formats[source->format].name);
    if (advice)
        return ps_fail(source->sink.err, "%s is %s", name, advice);
    if (kind == PS_FILE_KIND_BINARY || entry->stream->ahead.size > 0)
        return ps_fail(source->sink.err,
                       "%s is in no known format, or it is truncated; --format names one", name);
    /* An empty text has no records to lose, but an empty archive has lost them. */
    if (source->import->paths.count == 1 || ps_filename_is_archive(entry->base))
        return ps_fail(source->sink.err, "%s is empty", name);
    if (!source->sink.is_inferring)
        ps_log_printf(source->sink.log, PS_LOG_WARNING, "%s is empty", name);
    return 0;
}

static int ignore(struct run *run, const struct ps_walk_entry *entry, int kind)
{
    run->has_met_table |= ps_detect_is_table(entry, kind);
    if (entry->is_named)
        return refuse_named(&run->source, entry, kind);
    const struct ps_file *file = entry->stream->file, *out = run->source.sink.out;
    if (file && ps_file_id_equal(ps_file_id_of_descriptor(file->descriptor),
                                 ps_file_id_of_descriptor(out->descriptor)))
        return 0; /* the shell has put our output into the folder */
    return ps_ignored_add(&run->ignored, entry, kind);
}

/* Tells CIFAR from IDX, which takes the file's size. */
static int cifar_or_idx(int given, const struct ps_seekable *input, struct ps_span head,
                        bool is_named)
{
    int kind = ps_cifar_detect(input->base, input->size);
    if (kind == PS_FILE_KIND_CLASS_NAMES)
        return kind;
    bool is_cifar_ruled_out = given == PS_IMPORT_IDX || kind == 0;
    uint64_t idx_size = ps_idx_declared_size(head);
    if (idx_size > 0 && (idx_size == input->size || is_cifar_ruled_out))
        kind = PS_IMPORT_IDX;
    return given && (kind || is_named) ? given : kind;
}

static int collect(struct run *run, const struct ps_walk_entry *entry)
{
    struct ps_source *source = &run->source;
    uint8_t start[32] = {0};
    struct ps_span head = {start, PS_MIN(entry->stream->ahead.size, sizeof start)};
    memcpy(start, entry->stream->ahead.data, head.size);
    struct ps_seekable *input = ps_seekables_add(&source->files, entry, source->sink.err);
    if (!input)
        return -1;
    input->path_number = run->walk.path_number;
    input->kind = (int)source->format;
    if (ps_formats[source->format].family == PS_IMPORT_IDX)
        input->kind = cifar_or_idx((int)source->import->format, input, head, entry->is_named);
    if (input->kind == PS_FILE_KIND_CLASS_NAMES)
        return 0;
    if (input->kind != 0)
        return ps_ignored_note_imported(&run->ignored, entry);
    ps_seekables_drop_last(&source->files);
    bool is_pickle = start[0] == 0x80 && start[1] <= 5; /* the PROTO opcode and its version */
    if (is_pickle && (entry->is_named || ps_data_split_of_path(entry->path, source->format)))
        return ps_fail(source->sink.err,
                       "%s is a Python pickle; get the binary version of the data set",
                       entry->stream->name);
    return ignore(run, entry, PS_FILE_KIND_BINARY);
}

/* Files outside a tar are samples only under --format, and if no tar lies among them. */
static bool is_part_of_sample(const struct ps_source *source, const struct ps_walk_entry *entry)
{
    /* The walk has opened every valid archive, so a file that is named like one is damaged. */
    if (entry->is_named || !entry->path[ps_webdataset_key_size(entry->path)] ||
        ps_filename_has_extension(entry->base, "tar tgz gz bz2 xz zst lz4"))
        return false;
    return entry->is_in_archive || (source->import->format && !entry->is_beside_tar);
}

/* The kind is as ps_detect_file_kind gives it, unless the options or the name say more. */
static int find_kind(const struct ps_source *source, const struct ps_walk_entry *entry, int *kind)
{
    enum ps_import_format wanted = ps_formats[source->format].family;
    bool is_declared = source->import->format && source->format != PS_IMPORT_IMAGES_CSV &&
                       entry->is_named && entry->stream->ahead.size > 0;
    *kind = (int)wanted;
    if (wanted == PS_IMPORT_WEBDATASET ? is_part_of_sample(source, entry) : is_declared)
        return 0;
    if (ps_detect_file_kind(source->import, entry, kind, source->sink.err) < 0)
        return -1;
    /* Detection sees only the start of a file, which may be the damaged part. */
    bool is_named_so =
        (wanted == PS_IMPORT_TFRECORD && strcasestr(entry->base, "tfrec")) ||
        (wanted == PS_IMPORT_RECORDIO && strcasestr(entry->base, "recordio")) ||
        (wanted == PS_IMPORT_CSV && ps_filename_has_extension(entry->base, "csv tsv"));
    if (*kind < 0 && (wanted == PS_IMPORT_IDX || is_named_so))
        *kind = (int)wanted;
    return 0;
}

static int visit(void *context, const struct ps_walk_entry *entry)
{
    struct run *run = context;
    struct ps_source *source = &run->source;
    const struct ps_format *format = &ps_formats[source->format];
    int kind;
    if (find_kind(source, entry, &kind) < 0)
        return -1;
    bool has_table = source->format == PS_IMPORT_IMAGES_CSV; /* which has chosen the images */
    if (has_table && ps_detect_is_table(entry, kind))
        return 0;
    if (kind != (int)format->family)
        return ignore(run, entry, kind);
    int is_selected =
        has_table ? 1 : ps_data_split_select(&run->split, entry->path, source->format);
    if (is_selected <= 0)
        return is_selected;
    if (needs_random_access(source->format))
        return collect(run, entry);
    if (ps_ignored_note_imported(&run->ignored, entry) < 0)
        return -1;
    source->sink.is_live = source->import->like && !source->import->keeps_new &&
                           entry->stream->pipe && !source->import->is_output_atomic;
    if (format->read_file)
        return format->read_file(source, entry);
    struct ps_lines lines;
    int result =
        ps_lines_open(&lines, entry->stream, source->import->encoding, false, run->walk.err);
    if (result == 0)
        result = format->read_text(source, &lines);
    ps_lines_close(&lines);
    return result;
}

/* The collected files must agree on their format, which then becomes the import's. */
static int resolve_format(struct ps_source *source)
{
    const struct ps_seekable *first = NULL;
    ps_seekables_sort(&source->files);
    for (size_t i = 0; i < source->files.count; i++) {
        const struct ps_seekable *input = &source->files.items[i];
        if (input->kind == PS_FILE_KIND_CLASS_NAMES)
            continue;
        first = first ? first : input;
        if (input->kind != first->kind)
            return ps_fail(source->sink.err, "%s and %s are in different formats", first->file.name,
                           input->file.name);
        source->format = (enum ps_import_format)first->kind;
    }
    return 0;
}

static int fail_without_records(const struct run *run)
{
    const struct ps_import *options = run->source.import;
    struct ps_error *err = run->source.sink.err;
    ps_error_set(err, PS_ERROR_FAILED, "%s%s", ps_path_display_name(options->paths.items[0]),
                 options->paths.count > 1 ? ", like the rest," : "");
    ps_error_append(err, " has no %srecords", run->source.sink.skipped_count ? "good " : "");
    ps_error_append(err, "%s", options->split ? " of that --split" : "");
    if (run->ignored.example)
        ps_error_append(err, "; files in no known format were ignored, such as %s",
                        run->ignored.example);
    return -1;
}

static int run_pass(struct run *run)
{
    struct ps_source *source = &run->source;
    struct ps_sink *sink = &source->sink;
    sink->record_count = sink->skipped_count = 0;
    if (source->files.count == 0) { /* collected files serve both passes */
        run->split.excluded_count = 0;
        ps_ignored_start_pass(&run->ignored, source->format);
        run->walk.is_last = needs_random_access(source->format) || !sink->is_inferring;
        run->walk.reads_samples = source->format == PS_IMPORT_WEBDATASET;
        if (ps_walk_run(&run->walk, visit, run) < 0 || ps_ignored_end_pass(&run->ignored) < 0 ||
            resolve_format(source) < 0)
            return -1;
    }
    if (ps_formats[source->format].finish && ps_formats[source->format].finish(source) < 0)
        return -1;
    return sink->record_count > 0 ? 0 : fail_without_records(run);
}

static int reopen_sink(struct run *run)
{
    struct ps_sink *sink = &run->source.sink;
    ps_ignored_free(&run->ignored);
    ps_sink_free(sink);
    *sink = (struct ps_sink){
        .import = sink->import, .log = sink->log, .out = sink->out, .err = sink->err};
    run->ignored = (struct ps_ignored){.sink = sink};
    run->split = (struct ps_data_split){.sink = sink};
    return ps_sink_open(sink);
}

/* Detection sees only the first files, so it may have missed either the images or their table.
 * Looking for a table every time would cost each folder of images one more walk. */
static int run_first_pass(struct run *run)
{
    struct ps_source *source = &run->source;
    struct ps_sink *sink = &source->sink;
    if (run_pass(run) == 0)
        return 0;
    bool has_both = source->format == PS_IMPORT_IMAGES
                        ? run->has_met_table && !source->image_table.is_sought
                        : source->format == PS_IMPORT_CSV && run->ignored.image_count > 0;
    if (!has_both || source->import->format || ps_out_of_memory_is_cause(sink->err))
        return -1;
    struct ps_error first_error = *sink->err;
    source->format = PS_IMPORT_IMAGES_CSV;
    if (reopen_sink(run) < 0 || ps_detect_image_tables(&run->walk, source) < 0)
        return -1;
    *sink->err = first_error;
    return source->format == PS_IMPORT_IMAGES_CSV ? run_pass(run) : -1;
}

static int make_schema(struct run *run)
{
    struct ps_sink *sink = &run->source.sink;
    if (!run->options.like)
        return ps_schema_from_stats(sink);
    if (ps_reference_add_new_columns(sink, &run->extended) < 0)
        return -1;
    run->options.like = &run->extended;
    return 0;
}

static int run_passes(struct run *run)
{
    struct ps_sink *sink = &run->source.sink;
    if (sink->is_inferring && (run_first_pass(run) < 0 || make_schema(run) < 0))
        return -1;
    sink->is_inferring = false;
    return run_pass(run);
}

static void log_unless_repeated(void *context, enum ps_log_level level, const char *text)
{
    struct run *run = context;
    struct ps_error ignored; /* at worst a line comes twice */
    if (run->source.sink.may_assume)
        (void)!ps_dictionary_add(&run->logged, ps_text_span(text), &ignored);
    else if (ps_dictionary_find(&run->logged, ps_text_span(text)) >= 0)
        return;
    run->log->line(run->log->context, level, text);
}

static int empty_output(const struct ps_sink *sink)
{
    if (ftruncate(sink->out->descriptor, 0) < 0 || lseek(sink->out->descriptor, 0, SEEK_SET) < 0)
        return ps_fail_errno(sink->err, "cannot write %s", sink->out->name);
    return 0;
}

/* Decompressing all strings twice would take a fifth of a Parquet import. Where nobody can see the
 * output yet, the first pass assumes that a text column holds no surprise, which is seldom wrong.
 */
static int run_passes_assuming(struct run *run)
{
    struct ps_sink *sink = &run->source.sink;
    sink->log = &(struct ps_log){.context = run, .line = log_unless_repeated};
    sink->may_assume = true;
    int result = run_passes(run);
    if (sink->has_assumed_wrongly) {
        (void)!ps_sink_finish(sink, -1);
        sink->chunks = NULL;
        result = empty_output(sink) < 0 || reopen_sink(run) < 0 ? -1 : run_passes(run);
    }
    sink->log = run->log;
    return result;
}

static int detect_and_run(struct run *run)
{
    struct ps_sink *sink = &run->source.sink;
    if (ps_reference_allow_fractions(&run->options, &run->widened, &run->arena, sink->err) < 0 ||
        ps_import_check_options(sink->import, sink->err) < 0 || ps_sink_open(sink) < 0)
        return -1;
    if (!run->source.format && ps_detect_dataset_format(&run->walk, &run->source.format) < 0)
        return -1;
    if (ps_detect_image_tables(&run->walk, &run->source) < 0)
        return -1;
    bool may_assume = run->source.format == PS_IMPORT_PARQUET && sink->import->is_output_atomic &&
                      !sink->import->like;
    return may_assume ? run_passes_assuming(run) : run_passes(run);
}

static void describe_field(struct ps_error *text, const struct ps_field *field,
                           const struct ps_field_mapping *mapping)
{
    if (field->role == PS_FIELD_LABEL)
        ps_error_append(text, "label of %zu classes", field->class_count);
    else
        ps_error_append(text, "%s%s", field->role == PS_FIELD_TARGET ? "target, " : "",
                        ps_field_type(field).text);
    for (size_t k = 0; field->class_names && k < PS_MIN(field->class_count, CLASSES_SHOWN + 1);
         k++) {
        const char *name = k < CLASSES_SHOWN ? field->class_names[k] : "...";
        ps_error_append(text, "%s%.60s", k ? ", " : ": ", name);
    }
    if (field->sources.count > 1)
        ps_error_append(text, ", from %s to %s", field->sources.items[0],
                        field->sources.items[field->sources.count - 1]);
    if (mapping->missing_count > 0)
        ps_error_append(text, ", %ju missing", (uintmax_t)mapping->missing_count);
}

/* Logs what the import has written and what it has left out, so that the user can check the
 * inferred types before training on them. */
static void print_summary(const struct run *run)
{
    const struct ps_sink *sink = &run->source.sink;
    const struct ps_log *log = sink->log;
    const struct ps_schema *schema = &sink->schema;
    size_t shown = PS_MIN(schema->field_count, FIELDS_SHOWN), width = 0;
    bool has_label = false;
    for (size_t f = 0; f < schema->field_count; f++) {
        width = PS_MAX(width, strnlen(schema->fields[f].name, NAME_WIDTH_MAX));
        has_label |= schema->fields[f].role != PS_FIELD_FEATURE;
    }
    ps_log_printf(log, PS_LOG_NOTE, "%ju records of %s", (uintmax_t)sink->record_count,
                  ps_formats[run->source.format].name);
    for (size_t f = 0; f < shown; f++) {
        struct ps_error text = {0}; /* serves as a string builder */
        describe_field(&text, &schema->fields[f], &sink->mappings[f]);
        ps_log_printf(log, PS_LOG_NOTE, "  %-*s  %s", (int)width, schema->fields[f].name,
                      text.text);
    }
    if (shown < schema->field_count)
        ps_log_printf(log, PS_LOG_NOTE, "  and %zu more, which `ps-shard info` lists",
                      schema->field_count - shown);
    if (!has_label)
        ps_log_printf(log, PS_LOG_NOTE,
                      "there is no label, so the shard is for prediction only; --label or --target "
                      "names one");
    if (run->ignored.example)
        ps_log_printf(log, PS_LOG_NOTE, "other files ignored: %zu, such as %s",
                      run->ignored.count + run->walk.hidden_count, run->ignored.example);
    else if (run->walk.hidden_count > 0)
        ps_log_printf(log, PS_LOG_NOTE, "other files ignored: %zu", run->walk.hidden_count);
    if (run->split.excluded_count > 0)
        ps_log_printf(log, PS_LOG_NOTE, "files of other splits left out: %zu, such as %s",
                      run->split.excluded_count, run->split.excluded_example);
    if (sink->skipped_count > 0)
        ps_log_printf(log, PS_LOG_WARNING, "bad records skipped: %ju",
                      (uintmax_t)sink->skipped_count);
}

static int run_import(const struct ps_import *import, const struct ps_file *out,
                      const struct ps_log *log, struct ps_error *err)
{
    struct ps_import options = *import;
    if (PS_IMPORT_SEPARATOR_BYTES[options.separator] == ':')
        options.format = PS_IMPORT_MOVIELENS;
    import = &options;
    struct run run = {.source = {&run.options, import->format},
                      .walk = {&run.options, err},
                      .options = *import,
                      .log = log};
    struct ps_source *source = &run.source;
    source->sink = (struct ps_sink){.import = &run.options, .log = log, .out = out, .err = err};
    run.ignored.sink = run.split.sink = &source->sink;
    errno = 0;
    int result = ps_sink_finish(&source->sink, detect_and_run(&run));
    if (result < 0 && ps_out_of_memory_is_cause(err))
        ps_error_prefix(err, "cannot import %s", import->paths.items[0]);
    if (result == 0)
        print_summary(&run);
    ps_ignored_free(&run.ignored);
    ps_dictionary_free(&run.logged);
    ps_walk_close(&run.walk);
    ps_seekables_close(&source->files);
    ps_image_table_free(&source->image_table);
    ps_webdataset_sample_free(&source->sample);
    ps_buffer_free(&source->scratch);
    ps_buffer_free(&source->chunk);
    ps_buffer_free(&source->features);
    ps_sink_free(&source->sink);
    ps_arena_free(&run.arena);
    return result;
}

const struct ps_importer ps_importer = {run_import};
