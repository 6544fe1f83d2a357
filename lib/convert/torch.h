/* How PyTorch names and lays out what a model holds. ps-ckpt(1) states the rules. */
#pragma once

#include "convert/array.h"
#include "model/model.h"

/* A table is two arrays, with these behind its stem. */
#define PS_TABLE_KEYS ".keys"
#define PS_TABLE_ROWS ".weight"

/* The name of one of them. The stem is the table's name, less a PS_TABLE_ROWS at its end. */
PS_MUST_CHECK const char *ps_torch_table_name(struct ps_arena *arena, const struct ps_table *table,
                                              const char *suffix, struct ps_error *err);

/* What DistributedDataParallel and torch.compile put before every name, from "" to the longest. */
enum { PS_TORCH_PREFIX_COUNT = 5 };
extern const char *const ps_torch_prefixes[PS_TORCH_PREFIX_COUNT];

struct ps_torch_form {
    struct ps_shape shape;
    size_t sizes[3]; /* our tensor as three axes; PyTorch has them the other way round */
};

/* The form of each tensor of the layout. Without a model they all stay as they are. */
PS_MUST_CHECK const struct ps_torch_form *ps_torch_forms(struct ps_arena *arena,
                                                         const struct ps_layout *layout,
                                                         const struct ps_model *model,
                                                         struct ps_error *err);

/* Each OLD=NEW replaces the start of the names that are OLD or under it, and the first that fits a
 * name holds. It fails if one fits none, or if two arrays then have the same name. */
PS_MUST_CHECK int ps_arrays_rename(struct ps_arrays *arrays, struct ps_arena *arena,
                                   const struct ps_settings *renames, struct ps_error *err);
