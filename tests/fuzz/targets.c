#include "target.h"

#include "bench.h"
#include "drive.h"

#include <fcntl.h>
#include <unistd.h>

const struct fuzz_target fuzz_targets[] = {
    {"wire", "handshake", 5, fuzz_handshake},
    {"wire", "frames", 10, fuzz_frames},
    {"wire", "bodies", 20, fuzz_bodies, fuzz_sow_bodies},
    {"wire", "machines", 53, fuzz_machines, fuzz_sow_machines},
    {"wire", "services", 12, fuzz_services, fuzz_sow_services},
    {"text", "model", 39, fuzz_model},
    {"text", "time", 3, fuzz_time},
    {"text", "condition", 7, fuzz_condition},
    {"text", "metric", 4, fuzz_metric},
    {"text", "ids", 2, fuzz_ids},
    {"text", "job", 8, fuzz_job},
    {"text", "space", 4, fuzz_space},
    {"text", "key", 2, fuzz_key},
    {"text", "tf-config", 4, fuzz_tf_config},
    {"text", "slurm", 4, fuzz_slurm},
    {"text", "events", 19, fuzz_events},
    {"text", "status", 4, fuzz_status},
    {"files", "shard", 40, fuzz_shard},
    {"files", "checkpoint", 50, fuzz_checkpoint},
    {"files", "spool", 10, fuzz_spool},
    {"importers", "table", 13, fuzz_import},
    {"importers", "parquet", 10, fuzz_import},
    {"importers", "jsonl", 7, fuzz_import},
    {"importers", "libsvm", 5, fuzz_import},
    {"importers", "libffm", 4, fuzz_import},
    {"importers", "vw", 5, fuzz_import},
    {"importers", "movielens", 5, fuzz_import},
    {"importers", "images-csv", 5, fuzz_import},
    {"importers", "tfrecord", 8, fuzz_import},
    {"importers", "recordio", 5, fuzz_import},
    {"importers", "numpy", 9, fuzz_import},
    {"importers", "images", 10, fuzz_import},
    {"importers", "webdataset", 7, fuzz_import},
    {"importers", "cifar", 3, fuzz_import},
    {"importers", "idx", 4, fuzz_import},
    {"weights", "safetensors", 15, fuzz_weights},
    {"weights", "npz", 15, fuzz_weights},
    {"weights", "onnx", 70, fuzz_weights},
    {0},
};

/* A descriptor that was left open is among the lowest that were free. */
static unsigned list_open_descriptors(void)
{
    unsigned set = 0;
    for (int descriptor = 3; descriptor < 16; descriptor++)
        set |= (unsigned)(fcntl(descriptor, F_GETFD) >= 0) << descriptor;
    return set;
}

int fuzz_try(const struct fuzz_target *target, struct ps_span input, struct ps_error *err)
{
    fuzz_sink(); /* these two stay open */
    fuzz_sample_data();
    unsigned descriptors = list_open_descriptors();
    uint8_t *copy = fuzz_copy(input);
    *err->text = '\0';
    int result = target->run((struct ps_span){copy, input.size}, err);
    free(copy);
    fuzz_clear_files();
    FUZZ_REQUIRE(result == 0 || (result == -1 && *err->text));
    FUZZ_REQUIRE(list_open_descriptors() == descriptors);
    return result;
}

const struct fuzz_target *fuzz_target_named(const char *name)
{
    for (const struct fuzz_target *target = fuzz_targets; target->name; target++)
        if (strcmp(target->name, name) == 0)
            return target;
    fprintf(stderr, "there is no fuzz target named `%s`\n", name);
    exit(2);
}
