#include "runtime/worker/dataset_client.h"

int ps_dataset_client_open(struct ps_dataset_client *p, struct ps_blocking_client_config config,
                           struct ps_error *err)
{
    *p = (struct ps_dataset_client){0};
    return ps_blocking_client_open(&p->client, config, err);
}

void ps_dataset_client_empty(struct ps_dataset_client *p)
{
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        ps_dataset_close(p->sets[i].data);
        p->sets[i].data = NULL;
    }
}

void ps_dataset_client_close(struct ps_dataset_client *p)
{
    ps_dataset_client_empty(p);
    ps_blocking_client_close(&p->client);
    ps_remote_close(&p->remote);
}

static int fetch(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err)
{
    const struct ps_dataset_client_set *set = context;
    return ps_blocking_client_fetch(&set->dataset_client->client,
                                    (enum ps_data_set)(set - set->dataset_client->sets),
                                    set->digest, chunk, packed, err);
}

struct ps_dataset *ps_dataset_client_get(struct ps_dataset_client *p, const struct ps_job *job,
                                         enum ps_data_set number, struct ps_error *err)
{
    struct ps_dataset_client_set *set = &p->sets[number];
    if (set->data)
        return set->data;
    p->client.config.patience_ms = ps_job_patience_ms(job);
    p->remote.config = p->client.config;
    struct ps_dataset *data =
        ps_dataset_attach(job->data[number].catalog, (struct ps_chunk_fetcher){fetch, set},
                          ps_remote_supplier(&p->remote), err);
    if (data &&
        ps_catalog_record_count(ps_dataset_catalog(data)) == job->data[number].record_count) {
        *set = (struct ps_dataset_client_set){p, data, ps_catalog_digest(ps_dataset_catalog(data))};
    } else if (data) {
        ps_error_set(err, PS_ERROR_FAILED, "the job's list of shards makes no sense");
        ps_dataset_close(data);
    }
    return set->data;
}
