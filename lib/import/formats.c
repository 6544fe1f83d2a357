#include "import/formats.h"

#include "import/readers/npy_format.h"

const struct ps_format ps_formats[PS_IMPORT_FORMAT_COUNT] = {
    [PS_IMPORT_CSV] = {"CSV", PS_IMPORT_CSV, ps_csv_read, .extensions = "csv"},
    [PS_IMPORT_TSV] = {"TSV", PS_IMPORT_CSV, ps_csv_read, .extensions = "tsv"},
    [PS_IMPORT_JSONL] = {"JSON Lines", PS_IMPORT_JSONL, ps_jsonl_read,
                         .extensions = "jsonl ndjson"},
    [PS_IMPORT_LIBSVM] = {"libsvm", PS_IMPORT_LIBSVM, ps_libsvm_read, .finish = ps_libsvm_finish,
                          .extensions = "libsvm svm"},
    [PS_IMPORT_LIBFM] = {"libfm", PS_IMPORT_LIBSVM, ps_libsvm_read, .finish = ps_libsvm_finish,
                         .extensions = "libfm"},
    [PS_IMPORT_LIBFFM] = {"libffm", PS_IMPORT_LIBFFM, ps_libffm_read, .extensions = "ffm libffm"},
    [PS_IMPORT_VW] = {"Vowpal Wabbit text", PS_IMPORT_VW, ps_vowpal_wabbit_read,
                      .finish = ps_vowpal_wabbit_finish, .extensions = "vw"},
    [PS_IMPORT_MOVIELENS] = {"MovieLens text", PS_IMPORT_MOVIELENS, .finish = ps_movielens_read},
    [PS_IMPORT_TFRECORD] = {"TFRecord", PS_IMPORT_TFRECORD, .read_file = ps_tfrecord_read,
                            .has_magic = ps_tfrecord_has_header},
    [PS_IMPORT_RECORDIO] = {"RecordIO", PS_IMPORT_RECORDIO, .read_file = ps_recordio_read,
                            .has_magic = ps_recordio_has_magic},
    [PS_IMPORT_NUMPY] = {"NumPy", PS_IMPORT_NUMPY, .finish = ps_numpy_read,
                         .has_magic = ps_npy_has_magic, .extensions = "npy npz"},
    [PS_IMPORT_IMAGES] = {"images", PS_IMPORT_IMAGES, .read_file = ps_image_folder_read,
                          .has_magic = ps_image_folder_has_magic},
    [PS_IMPORT_IMAGES_CSV] = {"images with a CSV file", PS_IMPORT_IMAGES,
                              .read_file = ps_image_table_read, .finish = ps_image_table_finish},
    [PS_IMPORT_WEBDATASET] = {"WebDataset", PS_IMPORT_WEBDATASET, .read_file = ps_webdataset_read,
                              .finish = ps_webdataset_finish},
    [PS_IMPORT_CIFAR10] = {"CIFAR-10", PS_IMPORT_IDX, .finish = ps_cifar_read},
    [PS_IMPORT_CIFAR100] = {"CIFAR-100", PS_IMPORT_IDX, .finish = ps_cifar_read},
    [PS_IMPORT_IDX] = {"IDX", PS_IMPORT_IDX, .finish = ps_idx_read},
};
