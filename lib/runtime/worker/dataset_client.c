#include "runtime/worker/dataset_client.h"

int ps_pantry_open(struct ps_pantry *p, struct ps_client_terms terms, struct ps_error *err)
{
    *p = (struct ps_pantry){0};
    return ps_client_open(&p->client, terms, err);
}

void ps_pantry_empty(struct ps_pantry *p)
{
    for (size_t i = 0; i < PS_DATA_SET_COUNT; i++) {
        ps_dataset_close(p->sets[i].data);
        p->sets[i].data = NULL;
    }
}

void ps_pantry_close(struct ps_pantry *p)
{
    ps_pantry_empty(p);
    ps_client_close(&p->client);
    ps_remote_close(&p->remote);
}

static int fetch(void *context, size_t chunk, struct ps_span *packed, struct ps_error *err)
{
    const struct ps_pantry_set *set = context;
    return ps_client_fetch(&set->pantry->client, (enum ps_data_set)(set - set->pantry->sets),
                           set->digest, chunk, packed, err);
}

struct ps_dataset *ps_pantry_get(struct ps_pantry *p, const struct ps_job *job,
                                 enum ps_data_set number, struct ps_error *err)
{
    struct ps_pantry_set *set = &p->sets[number];
    if (set->data)
        return set->data;
    p->client.terms.patience_ms = ps_job_patience_ms(job);
    p->remote.terms = p->client.terms;
    struct ps_dataset *data =
        ps_dataset_attach(job->data[number].catalog, (struct ps_chunk_fetcher){fetch, set},
                          ps_remote_supplier(&p->remote), err);
    if (data &&
        ps_catalog_record_count(ps_dataset_catalog(data)) == job->data[number].record_count) {
        *set = (struct ps_pantry_set){p, data, ps_catalog_digest(ps_dataset_catalog(data))};
    } else if (data) {
        ps_error_set(err, PS_ERROR_FAILED, "the job's list of shards makes no sense");
        ps_dataset_close(data);
    }
    return set->data;
}
