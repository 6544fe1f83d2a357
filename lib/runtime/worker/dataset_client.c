#include "runtime/worker/dataset_client.h"

int ps_dataset_client_open(struct ps_dataset_client *c, struct ps_blocking_client_config config,
                           struct ps_error *err)
{
    *c = (struct ps_dataset_client){0};
    int result = ps_blocking_client_open(&c->client, config, err);
    c->remote.config = c->client.config;
    return result;
}

void ps_dataset_client_empty(struct ps_dataset_client *c)
{
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        ps_dataset_close(c->sets[i].data);
        c->sets[i].data = NULL;
    }
}

void ps_dataset_client_close(struct ps_dataset_client *c)
{
    ps_dataset_client_empty(c);
    ps_blocking_client_close(&c->client);
    ps_remote_shards_close(&c->remote);
}

static int fetch(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err)
{
    const struct ps_dataset_client_set *s = context;
    return ps_blocking_client_fetch(s->client, s->set, s->digest, chunk, packed, err);
}

struct ps_dataset *ps_dataset_client_attach(struct ps_dataset_client *c, enum ps_data_set set,
                                            struct ps_span catalog, struct ps_error *err)
{
    struct ps_dataset_client_set *s = &c->sets[set];
    *s = (struct ps_dataset_client_set){&c->client, set};
    s->data = ps_dataset_attach(catalog, (struct ps_chunk_fetcher){fetch, s},
                                ps_remote_shards_supplier(&c->remote), err);
    s->digest = s->data ? ps_catalog_digest(ps_dataset_catalog(s->data)) : 0;
    return s->data;
}

struct ps_dataset *ps_dataset_client_get(struct ps_dataset_client *c, const struct ps_job *job,
                                         enum ps_data_set set, struct ps_error *err)
{
    c->client.config.timeout_ms = c->remote.config.timeout_ms = ps_job_peer_timeout_ms(job);
    struct ps_dataset *data = c->sets[set].data;
    if (!data)
        data = ps_dataset_client_attach(c, set, job->data[set].catalog, err);
    if (!data || ps_catalog_record_count(ps_dataset_catalog(data)) == job->data[set].record_count)
        return data;
    ps_error_set(err, PS_ERROR_FAILED, "the job's list of shards is malformed: wrong record count");
    return NULL;
}
