/* cuDNN's graph API: descriptors, the engines on offer, and their arithmetic. */
#pragma once

#include "standin.h"

#include <cudnn.h>

#pragma GCC visibility push(hidden)

enum { ATTRIBUTES_MAX = 16, ELEMENTS_MAX = 16, ENGINES_MAX = 64 };

#define ENTER_DNN()                                                                                \
    ENTER();                                                                                       \
    if (is_doomed())                                                                               \
    return CUDNN_STATUS_EXECUTION_FAILED

struct dnn_handle {
    struct object object;
    cudaStream_t stream;
};

struct attribute {
    cudnnBackendAttributeName_t name;
    cudnnBackendAttributeType_t type;
    size_t count;
    union {
        bool flags[ELEMENTS_MAX];
        int codes[ELEMENTS_MAX];
        int64_t integers[ELEMENTS_MAX];
        float singles[ELEMENTS_MAX];
        double doubles[ELEMENTS_MAX];
        void *pointers[ELEMENTS_MAX]; /* descriptors and handles are held */
    };
};

#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

struct engine {
    int64_t index;
    unsigned notes; /* a bit for each */
    size_t workspace_size;
    bool needs_compiling;
    bool is_unfit; /* no plan can be made with it */
};

struct descriptor {
    struct object object;
    cudnnBackendDescriptorType_t type;
    bool is_final;
    struct attribute attributes[ATTRIBUTES_MAX];
    size_t attribute_count;

    /* Of engines, their configurations and plans. */
    struct descriptor *graph;
    struct engine engine;
};

/* A packed tensor with its channels last. A filter's n is its count of output channels. */
struct tensor {
    size_t n, c, h, w, alignment;
    int64_t uid;
    cudnnDataType_t type;
};

enum pattern { FORWARD, BACKWARD_DATA, BACKWARD_FILTER };

/* Whatever its direction, a convolution has X, W and Y. */
enum role { X, W, Y, ROLE_COUNT };

/* What an operation graph asks for. */
struct problem {
    enum pattern pattern;
    struct tensor tensors[ROLE_COUNT];
    unsigned results; /* a bit for each role */
    size_t strides[2], pads[2];
    float alpha, beta;
};

/* descriptor.c */

/* NULL if it is not set. */
const struct attribute *attribute_of(const struct descriptor *d, cudnnBackendAttributeName_t name);
/* Both insist that it is set. */
const struct attribute *required(const struct descriptor *d, cudnnBackendAttributeName_t name);
struct descriptor *linked(const struct descriptor *d, cudnnBackendAttributeName_t name);
struct descriptor *descriptor_find(const void *handle, cudnnBackendDescriptorType_t type,
                                   bool is_final);

/* attributes.c */

struct attribute_rule {
    cudnnBackendAttributeName_t name;
    const char *text;
    cudnnBackendDescriptorType_t owner;
    cudnnBackendAttributeType_t type;
    size_t count_max;
    bool is_required;
};

extern const struct attribute_rule attribute_rules[]; /* the last has no text */
const struct attribute_rule *rule_of(cudnnBackendAttributeName_t name);
size_t element_size(cudnnBackendAttributeType_t type);

/* problem.c */

struct tensor tensor_of(const struct descriptor *d);
size_t tensor_count(const struct tensor *t);
size_t tensor_size(const struct tensor *t);
struct problem problem_of(const struct descriptor *graph);

/* real_cudnn.c */

/* The real library's engines for that graph and mode, on a device of that capability. */
size_t real_cudnn_engines(const struct descriptor *graph, cudnnBackendHeurMode_t mode,
                          int capability, struct engine *engines);

/* conv.c */

/* values has each role's floats, with the results zeroed. */
void solve(const struct problem *p, float *const *values);

#pragma GCC visibility pop
