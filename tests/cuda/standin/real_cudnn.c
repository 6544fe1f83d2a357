/* Asks the real cuDNN, which can plan for a device that is only described to it.
 *
 * It gets a copy of each descriptor of the graph, and must accept them. */
#include "dnn.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { MADE_MAX = 512 };

static struct {
    __typeof__(cudnnBackendCreateDescriptor) *create;
    __typeof__(cudnnBackendDestroyDescriptor) *destroy;
    __typeof__(cudnnBackendSetAttribute) *set;
    __typeof__(cudnnBackendGetAttribute) *get;
    __typeof__(cudnnBackendFinalize) *finalize;
    __typeof__(cudnnGetLastErrorString) *explain;
} real;

static void *made[MADE_MAX];
static size_t made_count;

static void look_up(void *library, const char *name, void *function)
{
    void *found = dlsym(library, name);
    INSIST(found, "%s", dlerror());
    memcpy(function, &found, sizeof found);
}

static void load(void)
{
    void *library = dlopen(settings.real_cudnn, RTLD_NOW | RTLD_LOCAL);
    INSIST(library, "%s", dlerror());
    look_up(library, "cudnnBackendCreateDescriptor", &real.create);
    look_up(library, "cudnnBackendDestroyDescriptor", &real.destroy);
    look_up(library, "cudnnBackendSetAttribute", &real.set);
    look_up(library, "cudnnBackendGetAttribute", &real.get);
    look_up(library, "cudnnBackendFinalize", &real.finalize);
    look_up(library, "cudnnGetLastErrorString", &real.explain);
}

static void check(cudnnStatus_t status, const char *what)
{
    char reason[512];
    if (status == CUDNN_STATUS_SUCCESS)
        return;
    real.explain(reason, sizeof reason);
    fault("the real cuDNN refuses %s with status %d: %s", what, status, reason);
}

static void *make(cudnnBackendDescriptorType_t type)
{
    INSIST(made_count < MADE_MAX, "there are too many descriptors");
    check(real.create(type, &made[made_count]), "a new descriptor");
    return made[made_count++];
}

static void join(void *d, cudnnBackendAttributeName_t name, void *other)
{
    check(real.set(d, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &other), "a link");
}

static void *copy(const struct descriptor *d)
{
    void *twin = make(d->type);
    for (size_t i = 0; i < d->attribute_count; i++) {
        struct attribute a = d->attributes[i];
        for (size_t k = 0; a.type == CUDNN_TYPE_BACKEND_DESCRIPTOR && k < a.count; k++)
            a.pointers[k] = copy(a.pointers[k]);
        if (a.type != CUDNN_TYPE_HANDLE)
            check(real.set(twin, a.name, a.type, (int64_t)a.count, a.integers),
                  rule_of(a.name)->text);
    }
    check(real.finalize(twin), "a descriptor");
    return twin;
}

/* An A100, but for the capability and the shared memory that goes with it. */
static void *describe_device(int capability)
{
    char json[1024];
    int shared_kib = capability % 10 ? 99 : 227;
    if (capability <= 80)
        shared_kib = capability == 80 ? 163 : 64;
    int length = snprintf(
        json, sizeof json,
        "{\"deviceVer\":%d,\"maxSharedMemoryPerBlockOptin\":%d,\"driverVer\":%d,"
        "\"multiProcessorCount\":108,\"warpSize\":32,\"maxSharedMemoryPerBlock\":49152,"
        "\"reservedSharedMemoryPerBlock\":1024,\"maxRegistersPerSM\":65536,\"maxCtasPerSM\":32,"
        "\"maxThreadsPerBlock\":1024,\"maxThreadsPerSM\":2048,\"regsPerBlock\":65536,"
        "\"totalGlobalMem\":42949672960,\"smClockRateKHz\":1410000,\"memClockRateKHz\":1215000,"
        "\"l2CacheSize\":41943040,\"maxBlockSize\":[1024,1024,64],"
        "\"maxGridSize\":[2147483647,65535,65535],\"supportCoopLaunch\":1,\"pciDeviceId\":0,"
        "\"isTccDriver\":0,\"cudaDeviceId\":0,\"deviceName\":\"described\"}",
        10 * capability, shared_kib << 10, CUDART_VERSION);
    void *device = make(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
    check(real.set(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, length + 1,
                   json),
          "the device");
    check(real.finalize(device), "the device");
    return device;
}

static size_t ask(void *d, cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                  int64_t room, void *elements)
{
    int64_t count = 0;
    check(real.get(d, name, type, room, &count, elements), "a query");
    return (size_t)count;
}

static unsigned ask_notes(void *engine, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type)
{
    unsigned notes[ELEMENTS_MAX], bits = 0;
    for (size_t i = ask(engine, name, type, ELEMENTS_MAX, notes); i > 0; i--)
        bits |= 1U << notes[i - 1];
    return bits;
}

static struct engine read_engine(void *configuration, void *device)
{
    void *engine = make(CUDNN_BACKEND_ENGINE_DESCRIPTOR),
         *plan = make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    ask(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &engine);
    struct engine e = {
        .notes = ask_notes(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)};
    ask(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, 1, &e.index);
    unsigned behaviours =
        ask_notes(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
    e.needs_compiling = behaviours >> CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION & 1;
    if (e.needs_compiling)
        return e;
    join(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
    join(plan, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, device);
    e.is_unfit = real.finalize(plan) != CUDNN_STATUS_SUCCESS;
    if (!e.is_unfit)
        ask(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &e.workspace_size);
    return e;
}

size_t real_cudnn_engines(const struct descriptor *graph, cudnnBackendHeurMode_t mode,
                          int capability, struct engine *engines)
{
    if (!real.create)
        load();
    void *device = describe_device(capability), *twin = copy(graph),
         *heuristics = make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR), *configurations[ENGINES_MAX];
    check(real.set(heuristics, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, 1, &mode), "mode");
    join(heuristics, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, twin);
    join(heuristics, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, device);
    check(real.finalize(heuristics), "the heuristics");
    for (size_t i = 0; i < ENGINES_MAX; i++)
        configurations[i] = make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    size_t count = ask(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                       ENGINES_MAX, configurations);
    for (size_t i = 0; i < count; i++)
        engines[i] = read_engine(configurations[i], device);
    while (made_count > 0)
        real.destroy(made[--made_count]);
    return count;
}
