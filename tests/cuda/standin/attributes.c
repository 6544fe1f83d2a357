/* Which descriptor takes which attribute, from cuDNN's reference for its back end. */
#include "dnn.h"

#define RULE(owner, name, type, count_max, is_required)                                            \
    {                                                                                              \
        CUDNN_ATTR_##name, #name, CUDNN_BACKEND_##owner##_DESCRIPTOR, CUDNN_TYPE_##type,           \
            count_max, is_required                                                                 \
    }
#define MUST(owner, name, type, count_max) RULE(owner, owner##_##name, type, count_max, true)
#define MAY(owner, name, type, count_max) RULE(owner, owner##_##name, type, count_max, false)
#define LINK(owner, name, is_required)                                                             \
    RULE(OPERATION_##owner, OPERATION_##name, BACKEND_DESCRIPTOR, 1, is_required)
#define CONVOLUTION(owner, prefix, x, w, y)                                                        \
    RULE(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_ALPHA, FLOAT, 1, true),   \
        RULE(OPERATION_CONVOLUTION_##owner, OPERATION_CONVOLUTION_##prefix##_BETA, FLOAT, 1,       \
             true),                                                                                \
        LINK(CONVOLUTION_##owner, CONVOLUTION_##prefix##_CONV_DESC, true),                         \
        LINK(CONVOLUTION_##owner, CONVOLUTION_##prefix##_##x, true),                               \
        LINK(CONVOLUTION_##owner, CONVOLUTION_##prefix##_##w, true),                               \
        LINK(CONVOLUTION_##owner, CONVOLUTION_##prefix##_##y, true)

const struct attribute_rule attribute_rules[] = {
    MUST(TENSOR, UNIQUE_ID, INT64, 1),
    MUST(TENSOR, DATA_TYPE, DATA_TYPE, 1),
    MUST(TENSOR, BYTE_ALIGNMENT, INT64, 1),
    MUST(TENSOR, DIMENSIONS, INT64, CUDNN_DIM_MAX),
    MUST(TENSOR, STRIDES, INT64, CUDNN_DIM_MAX),

    MUST(CONVOLUTION, COMP_TYPE, DATA_TYPE, 1),
    MUST(CONVOLUTION, CONV_MODE, CONVOLUTION_MODE, 1),
    MUST(CONVOLUTION, SPATIAL_DIMS, INT64, 1),
    MUST(CONVOLUTION, DILATIONS, INT64, 3),
    MUST(CONVOLUTION, FILTER_STRIDES, INT64, 3),
    MUST(CONVOLUTION, PRE_PADDINGS, INT64, 3),
    MUST(CONVOLUTION, POST_PADDINGS, INT64, 3),
    CONVOLUTION(FORWARD, FORWARD, X, W, Y),
    CONVOLUTION(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    CONVOLUTION(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),

    MUST(OPERATIONGRAPH, HANDLE, HANDLE, 1),
    MUST(OPERATIONGRAPH, OPS, BACKEND_DESCRIPTOR, 1),
    MUST(ENGINEHEUR, OPERATION_GRAPH, BACKEND_DESCRIPTOR, 1),
    MUST(ENGINEHEUR, MODE, HEUR_MODE, 1),
    MUST(EXECUTION_PLAN, HANDLE, HANDLE, 1),
    MUST(EXECUTION_PLAN, ENGINE_CONFIG, BACKEND_DESCRIPTOR, 1),
    MUST(VARIANT_PACK, UNIQUE_IDS, INT64, ELEMENTS_MAX),
    MUST(VARIANT_PACK, DATA_POINTERS, VOID_PTR, ELEMENTS_MAX),
    MAY(VARIANT_PACK, WORKSPACE, VOID_PTR, 1),
    {0},
};

const struct attribute_rule *rule_of(cudnnBackendAttributeName_t name)
{
    for (const struct attribute_rule *rule = attribute_rules; rule->text; rule++)
        if (rule->name == name)
            return rule;
    fault("attribute %d cannot be set, or is not modelled", name);
}

size_t element_size(cudnnBackendAttributeType_t type)
{
    switch (type) {
    case CUDNN_TYPE_BOOLEAN:
        return sizeof(bool);
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
    case CUDNN_TYPE_BACKEND_DESCRIPTOR:
        return sizeof(int64_t);
    default:
        return sizeof(int);
    }
}
