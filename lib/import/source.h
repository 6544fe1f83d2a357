/* What the readers of each format share. A reader runs once for each pass of the intake. */
#pragma once

#include "import/detect/ignored_files.h"
#include "import/input/line_reader.h"
#include "import/input/seekable_files.h"
#include "import/readers/webdataset_sample.h"
#include "import/sink/record_sink.h"

/* The files of one sample of a WebDataset. */
struct ps_webdataset_sample {
    struct ps_buffer key, name, bytes;
    struct ps_webdataset_part {
        struct ps_column *column;
        size_t offset, size;
        enum ps_cell_kind kind;
    } * parts;
    size_t part_count, part_capacity;
    struct ps_webdataset_names names;
};

void ps_webdataset_sample_free(struct ps_webdataset_sample *sample);

struct ps_source {
    const struct ps_import *import;
    struct ps_intake intake;
    struct ps_walk walk;
    enum ps_import_format format;
    const char *split_examples[PS_SPLIT_ALL];
    struct ps_ignored ignored;
    size_t other_split_count;
    const char *other_split_example;

    /* Each is for some formats. */
    struct ps_seekables files;
    const char *first_csv;
    size_t image_depth;
    struct ps_webdataset_sample sample;
    enum { PS_PAYLOAD_UNKNOWN, PS_PAYLOAD_EXAMPLES, PS_PAYLOAD_BYTES } payload;
    struct ps_place first_whole_record;
    struct ps_buffer scratch;
};

/* Reads all the records of one file. */
typedef int ps_file_reader(struct ps_source *source, const struct ps_walk_entry *entry,
                           struct ps_error *err);
PS_MUST_CHECK ps_file_reader ps_tfrecord_read, ps_recordio_read, ps_image_folder_read,
    ps_webdataset_read;

typedef int ps_text_reader(struct ps_source *source, struct ps_lines *lines, struct ps_error *err);
PS_MUST_CHECK ps_text_reader ps_csv_read, ps_jsonl_read, ps_libsvm_read;

/* These come after the last file. The first three read source->members. */
typedef int ps_source_finisher(struct ps_source *source, struct ps_error *err);
PS_MUST_CHECK ps_source_finisher ps_cifar_read, ps_idx_read, ps_numpy_read, ps_webdataset_finish;

/* Takes one record of TFRecord or RecordIO, as ps_intake_record does. */
PS_MUST_CHECK int ps_example_take(struct ps_source *source, struct ps_span record,
                                  struct ps_error *err);

/* Prints what was imported. */
void ps_import_print_summary(const struct ps_source *source, const char *format_name);
