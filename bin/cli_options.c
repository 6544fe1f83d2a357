#include "cli.h"

#include "exchange/import.h"

#define AT(member) offsetof(struct cli_options, member)

// clang-format off
const struct ps_option cli_option_table[] = {
    {"output", PS_OPTION_TEXT, AT(output), "FILE", "where to write; it appears only when whole",
     "-", .letter = 'o'},
    {"format", PS_OPTION_CHOICE, AT(format), PS_IMPORT_FORMATS, "what the input is", "auto"},
    {"split", PS_OPTION_CHOICE, AT(split), PS_IMPORT_SPLITS, "which files to take, by name", "auto"},
    {"label", PS_OPTION_TEXT, AT(label), "fine|coarse", "which of CIFAR-100's labels is `label`"},
    {"classes", PS_OPTION_TEXT, AT(classes), "N|NAME,...", "the number of classes, or their names"},
    {"skip", PS_OPTION_COUNT, AT(skip), "N", "records to leave out first"},
    {"take", PS_OPTION_COUNT, AT(take), "N", "the most records to pass on"},

    {"model", PS_OPTION_TEXT, AT(model), "NAME|FILE", "the model that the weights are for"},
    {"set", PS_OPTION_PAIRS, AT(set), "K=V,K=V", "the model's parameters"},
    {"model-path", PS_OPTION_LIST, AT(model_path), "FOLDER", "where to look for NAME.model first"},
    {"like", PS_OPTION_TEXT, AT(like), "SHARD", "data that gives the model its sizes and classes"},
    {"tensors", PS_OPTION_FLAG, AT(tensors), NULL, "list every tensor too"},
    {"model-text", PS_OPTION_FLAG, AT(model_text), NULL, "print only the model's text"},

    {"data", PS_OPTION_LIST, AT(data), "SHARD", "what to score: a shard, a folder of them, or -"},
    {"predict", PS_OPTION_FLAG, AT(predict), NULL, "write each record's class and outputs"},
    {"follow", PS_OPTION_FLAG, AT(follow), NULL, "score a run's checkpoints as they appear"},
    {"eval-batch", PS_OPTION_COUNT, AT(eval_batch), "N", "records scored at once", "256", 1,
     1 << 20},
    {"eval-steps", PS_OPTION_COUNT, AT(eval_steps), "N", "batches to score; 0 for all", "0", 0,
     1e12},

    {"key-file", PS_OPTION_TEXT, AT(key_file), "FILE", "the job's key, from `ps-ctl keygen`"},
    {"connect", PS_OPTION_TEXT, AT(connect), "ADDRESS", "server 0, as host:port or [v6]:port"},
    {"listen", PS_OPTION_TEXT, AT(listen), "ADDRESS", "where to accept connections",
     "127.0.0.1:2222"},
    {"advertise", PS_OPTION_TEXT, AT(advertise), "ADDRESS", "where others reach this server"},
    {"address-file", PS_OPTION_TEXT, AT(address_file), "FILE", "gets the address once it is bound"},
    {"wait", PS_OPTION_DURATION, AT(wait_ms), "TIME|forever", "for a missing peer", "10m", 1},
    {"seal", PS_OPTION_CHOICE, AT(seal), PS_SEALS, "auth does not encrypt, if both ends ask for it",
     "encrypt"},
    {"device", PS_OPTION_TEXT, AT(device), "cpu|ref", "what computes", "cpu"},
    {"threads", PS_OPTION_COUNT, AT(threads), "N", "to compute on (default: the cores at hand)",
     NULL, 1, 1024},
    {"server-threads", PS_OPTION_COUNT, AT(server_threads), "N",
     "of each server (default: the cores left over)", NULL, 1, 1024},
    {"profile", PS_OPTION_FLAG, AT(profile), NULL, "at the end, print the time by phase and by op"},
    {"restarts", PS_OPTION_COUNT, AT(restarts), "N", "how often killed processes are started again",
     "10", 0, 1e6},

    {"json", PS_OPTION_FLAG, AT(json), NULL, "write one JSON object a line"},
    {"quiet", PS_OPTION_FLAG, AT(quiet), NULL, "print no progress and no notes", .letter = 'q'},
    {0},
};
// clang-format on
