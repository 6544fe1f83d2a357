/* A custom worker with its own model: linear regression on synthetic points.
 *
 *     cc worker.c $(pkg-config --cflags --libs pskit) -o worker
 *     ps-ctl keygen > job.key
 *     ps-serve --key-file job.key --records 10000 --valid-records 500 --lr 0.1 --dir run &
 *     PS_KEY_FILE=job.key ./worker 127.0.0.1:2222 */
#include <pskit/ps.h>

#include <stdio.h>

/* A real program would load the record here, from its own files or with ps_session_data. */
static void read_point(uint64_t record, float *x, float *y)
{
    *x = (float)(record * 7919 % 2001) / 1000 - 1;
    *y = 3 * *x - 2;
}

static int work(struct ps_session *session, int lease, int tensor, struct ps_error *err)
{
    float line[2] = {0}, gradient[2] = {0}, loss = 0;
    size_t count;
    const uint64_t *records = ps_session_records(session, &count);
    int pulled = ps_session_pull(session, tensor, line, 2, err);
    if (pulled < 0)
        return -1;
    if (pulled && lease == PS_LEASE_TO_KEEP)
        printf("y = %.3f x %+.3f\n", line[0], line[1]);
    for (size_t i = 0; i < count; i++) {
        float x, y;
        read_point(records[i], &x, &y);
        float error = line[0] * x + line[1] - y;
        loss += error * error / (float)count;
        gradient[0] += 2 * error * x / (float)count;
        gradient[1] += 2 * error / (float)count;
    }
    if (lease == PS_LEASE_TO_TRAIN && ps_session_push(session, tensor, gradient, 2, err) < 0)
        return -1;
    return ps_session_report(session, loss, -1, err);
}

int main(int argc, char **argv)
{
    struct ps_error err;
    const size_t size = 2;
    struct ps_session *session = ps_session_new(argc > 1 ? argv[1] : "127.0.0.1:2222", NULL, &err);
    int tensor = session ? ps_session_add_tensor(session, "line", 1, &size, NULL, &err) : -1;
    int lease = -1;
    while (tensor >= 0 && (lease = ps_session_lease(session, -1, &err)) > 0 &&
           work(session, lease, tensor, &err) >= 0)
        continue;
    if (lease != PS_LEASE_OVER)
        fprintf(stderr, "worker: error: %s\n", err.text);
    ps_session_free(session);
    return lease == PS_LEASE_OVER ? 0 : ps_exit_status(&err);
}
