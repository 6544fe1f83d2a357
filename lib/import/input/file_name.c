#include "import/input/file_name.h"

#include "import/parse/strings.h"
#include "os/file.h"

#include <strings.h>

bool ps_name_has_ending(const char *name, const char *endings)
{
    const char *point = strrchr(ps_path_base(name), '.');
    return point && ps_word_is_one_of(ps_text_span(point + 1), endings);
}

bool ps_name_says_tar(const char *name)
{
    return ps_name_has_ending(name, "tar tgz tbz2 txz") ||
           (ps_name_has_ending(name, PS_COMPRESSION_ENDINGS) &&
            strcasestr(ps_path_base(name), ".tar."));
}

bool ps_name_says_packed(const char *name)
{
    return ps_name_says_tar(name) || ps_name_has_ending(name, PS_COMPRESSION_ENDINGS
                                                        " br snappy lzo deflate zip 7z rar cpio");
}

bool ps_name_says_records(const char *name)
{
    return ps_name_has_ending(name,
                              "csv tsv psv tab jsonl ndjson libsvm svm libfm vw arff dat data "
                              "sql cls tfrecord tfrecords recordio npy npz parquet avro orc "
                              "arrow feather pkl pickle h5 hdf5 mat xls xlsx sqlite");
}

bool ps_name_says_document(const char *name)
{
    return strcasecmp(ps_path_base(name), "Thumbs.db") == 0 ||
           ps_name_has_ending(name, "md rst html htm pdf doc docx odt rtf pptx bib svg names ipynb "
                                    "py pyc r sh js css yaml yml toml ini cfg lock dvc crc md5 "
                                    "sha1 sha256 sha512 sig asc index tfindex");
}

bool ps_name_says_note(const char *name)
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
