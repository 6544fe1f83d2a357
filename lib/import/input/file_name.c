#include "import/input/file_name.h"

#include "import/parse/strings.h"
#include "os/file.h"

static const char ARCHIVES[] = PS_COMPRESSION_EXTENSIONS " br snappy lzo deflate zip 7z rar cpio";
static const char DATA[] =
    "csv tsv psv tab jsonl ndjson libsvm svm libfm libffm ffm vw arff dat data sql cls tfrecord "
    "tfrecords "
    "recordio npy npz parquet avro orc arrow feather pkl pickle h5 hdf5 mat xls xlsx sqlite";
static const char DOCUMENTS[] =
    "md rst html htm pdf doc docx odt rtf pptx bib svg names ipynb py pyc pl r sh js css yaml yml "
    "toml ini cfg lock dvc crc md5 sha1 sha256 sha512 sig asc index tfindex";

bool ps_filename_has_extension(const char *name, const char *extensions)
{
    const char *dot = strrchr(ps_path_base(name), '.');
    return dot && ps_string_is_one_of(ps_text_span(dot + 1), extensions);
}

bool ps_filename_is_tar(const char *name)
{
    return ps_filename_has_extension(name, "tar tgz tbz2 txz") ||
           (ps_filename_has_extension(name, PS_COMPRESSION_EXTENSIONS) &&
            strcasestr(ps_path_base(name), ".tar."));
}

bool ps_filename_is_archive(const char *name)
{
    return ps_filename_is_tar(name) || ps_filename_has_extension(name, ARCHIVES);
}

bool ps_filename_is_data(const char *name)
{
    return ps_filename_has_extension(name, DATA);
}

bool ps_filename_is_document(const char *name)
{
    return strcasecmp(ps_path_base(name), "Thumbs.db") == 0 ||
           ps_filename_has_extension(name, DOCUMENTS);
}

bool ps_filename_is_metadata(const char *name)
{
    static const char *const words[] = {
        "readme",  "license",   "licence",  "copying", "notice", "citation", "authors",
        "changes", "changelog", "notes",    "about",   "descri", "source",   "version",
        "sums",    "checksum",  "manifest", "info",    "meta",   "schema",   "features",
        "classes", "vocab",     "config",   "stats",   "sizes",  "package",  "requirements"};
    for (size_t i = 0; i < PS_COUNT_OF(words); i++)
        if (strcasestr(ps_path_base(name), words[i]))
            return true;
    return false;
}
