/* How PyTorch names and lays out a model's weights, so that an exported file loads with
 * load_state_dict. ps-ckpt(1) states the rules. */
#pragma once

#include "convert/named_array.h"
#include "model/model.h"

/* An embedding table becomes two arrays, with these suffixes. */
#define PS_TORCH_KEYS ".keys"
#define PS_TORCH_ROWS ".weight"

/* The table's name, without any final PS_TORCH_ROWS, followed by `suffix`. */
PS_MUST_CHECK const char *ps_torch_table_name(struct ps_arena *arena,
                                              const struct ps_table_spec *table, const char *suffix,
                                              struct ps_error *err);

/* What DistributedDataParallel and torch.compile put before every name, from "" to the longest. */
enum { PS_TORCH_PREFIX_COUNT = 5 };
extern const char *const ps_torch_prefixes[PS_TORCH_PREFIX_COUNT];

struct ps_torch_shape {
    struct ps_shape shape;
    size_t sizes[3]; /* our tensor as three axes; PyTorch has them in reverse order */
};

/* PyTorch's shape for each tensor of the layout. If model is NULL, no tensor is transposed. */
PS_MUST_CHECK const struct ps_torch_shape *ps_torch_shapes(struct ps_arena *arena,
                                                           const struct ps_layout *layout,
                                                           const struct ps_model *model,
                                                           struct ps_error *err);

/* Applies --rename, and fills arrays->names. OLD=NEW replaces the prefix of each name that is OLD
 * or under OLD; the first match wins. Fails if a rule matches no array, or if two arrays end up
 * with the same name. */
PS_MUST_CHECK int ps_arrays_rename(struct ps_arrays *arrays, struct ps_arena *arena,
                                   const struct ps_settings *renames, struct ps_error *err);
