/* Finds the format, and takes each file to its reader: once for the survey, and once to write. */
#include "base/out_of_memory.h"
#include "import/detect/dataset_format.h"
#include "import/detect/file_format.h"
#include "import/schema/option_conflicts.h"
#include "import/source.h"
#include "os/file_id.h"

static const struct format {
    enum ps_import_format kind; /* as ps_detect_file_kind gives it for its files */
    ps_text_reader *read_text;
    ps_file_reader *read; /* with neither, the files are gathered as members */
    ps_source_finisher *finish;
} formats[PS_IMPORT_FORMAT_COUNT] = {
    [PS_IMPORT_CSV] = {PS_IMPORT_CSV, ps_csv_read},
    [PS_IMPORT_TSV] = {PS_IMPORT_CSV, ps_csv_read},
    [PS_IMPORT_JSONL] = {PS_IMPORT_JSONL, ps_jsonl_read},
    [PS_IMPORT_LIBSVM] = {PS_IMPORT_LIBSVM, ps_libsvm_read},
    [PS_IMPORT_LIBFM] = {PS_IMPORT_LIBSVM, ps_libsvm_read},
    [PS_IMPORT_TFRECORD] = {PS_IMPORT_TFRECORD, .read = ps_tfrecord_read},
    [PS_IMPORT_RECORDIO] = {PS_IMPORT_RECORDIO, .read = ps_recordio_read},
    [PS_IMPORT_NUMPY] = {PS_IMPORT_NUMPY, .finish = ps_numpy_read},
    [PS_IMPORT_IMAGES] = {PS_IMPORT_IMAGES, .read = ps_image_folder_read},
    [PS_IMPORT_WEBDATASET] = {PS_IMPORT_WEBDATASET, NULL, ps_webdataset_read, ps_webdataset_finish},
    [PS_IMPORT_CIFAR10] = {PS_IMPORT_IDX, .finish = ps_cifar_read},
    [PS_IMPORT_CIFAR100] = {PS_IMPORT_IDX, .finish = ps_cifar_read},
    [PS_IMPORT_IDX] = {PS_IMPORT_IDX, .finish = ps_idx_read},
};

/* For a file that the user has named, and that is not of the import's format. */
static int refuse_named(struct ps_source *source, const struct ps_walk_entry *entry, int kind,
                        struct ps_error *err)
{
    const char *name = entry->stream->name, *advice = ps_detect_unsupported(entry->stream->ahead);
    if (kind > 0)
        return ps_fail_usage(
            err,
            "%s is %s, and the files before it are %s; name the files, or choose with --format",
            name, ps_format_name((enum ps_import_format)kind), ps_format_name(source->format));
    if (advice)
        return ps_fail(err, "%s is %s", name, advice);
    if (kind == PS_FILE_KIND_BINARY || entry->stream->ahead.size > 0)
        return ps_fail(err, "%s is in no known format, or it is truncated; --format names one",
                       name);
    /* An empty text has no records to lose, but an empty archive has lost them. */
    if (source->import->paths.count == 1 || ps_filename_is_archive(entry->base))
        return ps_fail(err, "%s is empty", name);
    if (!source->intake.is_surveying)
        ps_log_say(source->intake.log, PS_LOG_WARNING, "%s is empty", name);
    return 0;
}

static int pass_over(struct ps_source *source, const struct ps_walk_entry *entry, int kind,
                     struct ps_error *err)
{
    if (entry->is_named)
        return refuse_named(source, entry, kind, err);
    const struct ps_file *file = entry->stream->file;
    if (file && ps_file_id_equal(ps_file_id_of_descriptor(file->descriptor),
                                 ps_file_id_of_descriptor(source->intake.out->descriptor)))
        return 0; /* the shell has put our output into the folder */
    return ps_ignored_add(&source->ignored, entry, kind, source->format, err);
}

/* Returns 1 if the file is of the wanted split, 0 if not, or -1. */
static int check_split(struct ps_source *source, const struct ps_walk_entry *entry,
                       struct ps_error *err)
{
    static const char *const names[] = {NULL, "training", "validation", "test"};
    enum ps_import_split wanted = source->import->split,
                         split = ps_detect_split(entry->path, source->format);
    if (!split || wanted == PS_SPLIT_ALL || wanted == split)
        return 1;
    if (wanted != PS_SPLIT_AUTO) {
        source->other_split_count++;
        if (!source->other_split_example)
            source->other_split_example =
                ps_arena_print(&source->intake.arena, err, "%s", entry->path);
        return source->other_split_example ? 0 : -1;
    }
    for (enum ps_import_split other = PS_SPLIT_TRAIN; other < PS_SPLIT_ALL; other++)
        if (other != split && source->split_examples[other])
            return ps_fail_usage(err,
                                 "there is both %s data (%s) and %s data (%s); choose with --split "
                                 "train, valid, test or all",
                                 names[other], source->split_examples[other], names[split],
                                 entry->path);
    if (!source->split_examples[split])
        source->split_examples[split] =
            ps_arena_print(&source->intake.arena, err, "%s", entry->path);
    return source->split_examples[split] ? 1 : -1;
}

/* Tells CIFAR from IDX, now that the size is known. */
static int kind_of_member(const struct ps_source *source, const struct ps_seekable *input,
                          struct ps_span head, bool is_named)
{
    int given = (int)source->import->format, cifar = ps_cifar_detect(input->base, input->size);
    if (cifar == PS_FILE_KIND_CLASS_NAMES)
        return cifar;
    bool is_cifar_ruled_out = given == PS_IMPORT_IDX || cifar == 0;
    int found =
        ps_idx_is_complete(head, input->size) || (is_cifar_ruled_out && ps_idx_has_header(head))
            ? PS_IMPORT_IDX
            : cifar;
    return given && (found || is_named) ? given : found;
}

static int gather(struct ps_source *source, const struct ps_walk_entry *entry, struct ps_error *err)
{
    uint8_t start[32] = {0};
    struct ps_span head = {start, PS_MIN(entry->stream->ahead.size, sizeof start)};
    memcpy(start, entry->stream->ahead.data, head.size);
    bool has_split = ps_detect_split(entry->path, source->format);
    struct ps_seekable *input = ps_seekables_add(&source->files, entry, err);
    if (!input)
        return -1;
    input->kind = source->format == PS_IMPORT_NUMPY
                      ? PS_IMPORT_NUMPY
                      : kind_of_member(source, input, head, entry->is_named);
    if (input->kind == PS_FILE_KIND_CLASS_NAMES)
        return 0;
    if (input->kind != 0)
        return ps_ignored_note_imported(&source->ignored, entry, source->format, err);
    ps_seekables_drop_last(&source->files);
    if (start[0] == 0x80 && start[1] <= 5 && (has_split || entry->is_named))
        return ps_fail(err, "%s is a Python pickle; get the binary version of the data set",
                       entry->stream->name);
    return pass_over(source, entry, PS_FILE_KIND_BINARY, err);
}

static int read_text(struct ps_source *source, const struct ps_walk_entry *entry,
                     struct ps_error *err)
{
    struct ps_lines lines;
    int result = ps_lines_open(&lines, entry->stream, source->import->encoding, false, err);
    if (result == 0)
        result = formats[source->format].read_text(source, &lines, err);
    ps_lines_close(&lines);
    return result;
}

/* Files outside a tar are samples only if the user says so, and keeps no tar among them. */
static bool is_part_of_sample(const struct ps_source *source, const struct ps_walk_entry *entry)
{
    if (entry->is_named || !entry->path[ps_webdataset_key_size(entry->path)])
        return false;
    /* The walk has opened those that are sound. */
    if (ps_filename_has_extension(entry->base, "tar tgz gz bz2 xz zst lz4"))
        return false;
    return entry->is_in_archive || (source->import->format && !entry->is_beside_tar);
}

/* The kind is as ps_detect_file_kind gives it, unless the options or the name say more. */
static int find_kind(const struct ps_source *source, const struct ps_walk_entry *entry, int *kind,
                     struct ps_error *err)
{
    enum ps_import_format wanted = formats[source->format].kind;
    bool is_declared = source->import->format && entry->is_named && entry->stream->ahead.size > 0;
    if (wanted == PS_IMPORT_WEBDATASET ? is_part_of_sample(source, entry) : is_declared) {
        *kind = (int)wanted;
        return 0;
    }
    if (ps_detect_file_kind(source->import, entry, kind, err) < 0)
        return -1;
    /* Only the start of a file was judged, and that may be what is damaged. */
    bool is_named_so =
        (wanted == PS_IMPORT_TFRECORD && strcasestr(entry->base, "tfrec")) ||
        (wanted == PS_IMPORT_RECORDIO && strcasestr(entry->base, "recordio")) ||
        (wanted == PS_IMPORT_CSV && ps_filename_has_extension(entry->base, "csv tsv"));
    if (*kind < 0 && (wanted == PS_IMPORT_IDX || is_named_so))
        *kind = (int)wanted;
    return 0;
}

static int visit(void *context, const struct ps_walk_entry *entry, struct ps_error *err)
{
    struct ps_source *source = context;
    const struct format *format = &formats[source->format];
    int kind;
    if (find_kind(source, entry, &kind, err) < 0)
        return -1;
    if (kind != (int)format->kind)
        return pass_over(source, entry, kind, err);
    int wanted = check_split(source, entry, err);
    if (wanted <= 0)
        return wanted;
    if (!format->read_text && !format->read)
        return gather(source, entry, err);
    if (ps_ignored_note_imported(&source->ignored, entry, source->format, err) < 0)
        return -1;
    return format->read_text ? read_text(source, entry, err) : format->read(source, entry, err);
}

static int settle_members(struct ps_source *source, struct ps_error *err)
{
    const struct ps_seekable *first = NULL;
    ps_seekables_sort(&source->files);
    for (size_t i = 0; i < source->files.count; i++) {
        const struct ps_seekable *input = &source->files.items[i];
        if (input->kind == PS_FILE_KIND_CLASS_NAMES)
            continue;
        if (first && input->kind != first->kind)
            return ps_fail(err, "%s and %s are in different formats", first->file.name,
                           input->file.name);
        first = first ? first : input;
        source->format = (enum ps_import_format)first->kind;
    }
    return 0;
}

static int fail_without_records(const struct ps_source *source, struct ps_error *err)
{
    const char *path = source->import->paths.items[0];
    ps_error_set(err, PS_ERROR_FAILED, "%s%s has no %srecords%s", ps_path_name(path),
                 source->import->paths.count > 1 ? ", like the rest," : "",
                 source->intake.skipped_count ? "good " : "",
                 source->import->split ? " of that --split" : "");
    if (source->ignored.example)
        ps_error_append(err, "; files in no known format were ignored, such as %s",
                        source->ignored.example);
    return -1;
}

static int make_pass(struct ps_source *source, struct ps_error *err)
{
    struct ps_intake *sink = &source->intake;
    bool has_members = !formats[source->format].read && !formats[source->format].read_text;
    sink->record_count = sink->skipped_count = 0;
    if (source->files.count == 0) {
        source->other_split_count = 0;
        ps_ignored_start_pass(&source->ignored);
        source->walk.is_last = has_members || !sink->is_surveying;
        source->walk.reads_samples = source->format == PS_IMPORT_WEBDATASET;
        if (ps_walk_run(&source->walk, visit, source, err) < 0 ||
            ps_ignored_end_pass(&source->ignored, err) < 0 || settle_members(source, err) < 0)
            return -1;
    }
    if (formats[source->format].finish && formats[source->format].finish(source, err) < 0)
        return -1;
    return sink->record_count > 0 ? 0 : fail_without_records(source, err);
}

static int convert(struct ps_source *source, struct ps_error *err)
{
    struct ps_intake *sink = &source->intake;
    if (ps_conflicts_check_options(source->import, err) < 0 || ps_intake_open(sink, err) < 0 ||
        (!source->format && ps_detect_dataset_format(&source->walk, &source->format, err) < 0))
        return -1;
    if (sink->is_surveying &&
        (make_pass(source, err) < 0 || ps_conflicts_check_columns(sink, err) < 0 ||
         ps_schema_from_stats(sink, err) < 0))
        return -1;
    sink->is_surveying = false;
    return make_pass(source, err);
}

static int run(const struct ps_import *import, const struct ps_file *out, const struct ps_log *log,
               struct ps_error *err)
{
    struct ps_source source = {.import = import,
                               .intake = {import, log, out},
                               .walk = {import},
                               .format = import->format,
                               .ignored = {import}};
    errno = 0;
    int result = ps_intake_finish(&source.intake, convert(&source, err), err);
    if (result < 0 && ps_shortage_is_cause(err))
        ps_error_prefix(err, "cannot import %s", import->paths.items[0]);
    if (result == 0)
        ps_import_print_summary(&source, ps_format_name(source.format));
    ps_seekables_close(&source.files);
    ps_ignored_free(&source.ignored);
    ps_walk_close(&source.walk);
    ps_webdataset_sample_free(&source.sample);
    ps_buffer_free(&source.scratch);
    ps_intake_free(&source.intake);
    return result;
}

const struct ps_importer ps_importer = {run};
