#include "check.h"

#include "launch/cluster_resolver.h"
#include "launch/host_list.h"
#include "launch/quote.h"

static void assert_text(struct ps_buffer *text, const char *wanted)
{
    ps_put_u8(text, 0);
    require(!text->failed);
    assert_string_equal((const char *)text->data, wanted);
    ps_buffer_free(text);
}

/* The names are those of `scontrol show hostnames`. */
static void host_lists_expand(void **state)
{
    static const char *const cases[][2] = {
        {"head", "head"},
        {"n[01-03,07]", "n01 n02 n03 n07"},
        {"n[8-11]", "n8 n9 n10 n11"},
        {"n[098-100],gpu-a.site,n5", "n098 n099 n100 gpu-a.site n5"},
        {"r[1-2]n[0,3],x", "r1n0 r1n3 r2n0 r2n3 x"},
        {"10.0.0.[9-10]", "10.0.0.9 10.0.0.10"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct ps_error err;
        struct ps_arena arena = {0};
        struct ps_texts hosts = {0};
        struct ps_buffer text = {0};
        assert_succeeds(ps_host_list_expand(&hosts, &arena, cases[i][0], &err));
        for (size_t k = 0; k < hosts.count; k++)
            ps_put_print(&text, "%s%s", k ? " " : "", hosts.items[k]);
        assert_text(&text, cases[i][1]);
        ps_arena_free(&arena);
    }
}

static void bad_host_lists_are_refused(void **state)
{
    char long_name[300];
    snprintf(long_name, sizeof long_name, "%0252d[9-10]", 0);
    const char *const cases[][2] = {
        {"", "a host name"},
        {"a,,b", "a host name"},
        {"a b", "a host name"},
        {"n1]", "a host name"},
        {"n[1", "expected numbers"},
        {"n[]", "expected numbers"},
        {"n[3-1]", "expected numbers"},
        {"n[1,]", "expected numbers"},
        {"n[[1]]", "expected numbers"},
        {"n[0-18446744073709551615]", "expected numbers"},
        {"n[0-999]x[0-999]", "more than 65536 hosts"},
        {long_name, "more than 253 bytes"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct ps_error err;
        struct ps_arena arena = {0};
        assert_fails(ps_host_list_expand(&(struct ps_texts){0}, &arena, cases[i][0], &err),
                     cases[i][1]);
        ps_arena_free(&arena);
    }
}

static void assert_placed(const struct ps_resolved_task *p, const char *wanted)
{
    static const char *const roles[PS_ROLE_COUNT] = {"worker", "side-car", "server", "first"};
    struct ps_buffer text = {0};
    if (p->is_alone)
        ps_put_print(&text, "alone");
    else
        ps_put_print(&text, "%s%s at <%s> to <%s> of %zu+%zu+%d", roles[p->role],
                     p->also_works ? "+worker" : "", p->own.text, p->first.text, p->server_count,
                     p->worker_count, p->has_evaluator);
    assert_text(&text, wanted);
}

static int read_config(struct ps_resolved_task *p, const char *apostrophed, struct ps_error *err)
{
    char text[512];
    snprintf(text, sizeof text, "%s", apostrophed);
    for (char *at = text; (at = strchr(at, '\''));)
        *at = '"';
    return ps_cluster_resolver_read_tf_config(p, text, err);
}

#define CONFIG(cluster, type, index)                                                               \
    "{'cluster': {" cluster "}, 'task': {'type': '" type "', 'index': " index "}}"
#define WHOLE "'ps': ['a:1', '[::1]:2'], 'chief': ['c:3'], 'worker': ['d:4', 'e:5']"

static void each_form_of_tf_config_gives_its_role(void **state)
{
    static const char *const cases[][2] = {
        {CONFIG(WHOLE, "ps", "0"), "first at <a:1> to <a:1> of 2+3+0"},
        {CONFIG(WHOLE, "ps", "'1'"), "server at <[::1]:2> to <a:1> of 2+3+0"},
        {CONFIG(WHOLE, "chief", "0"), "worker at <> to <a:1> of 2+3+0"},
        {CONFIG(WHOLE, "evaluator", "0"), "side-car at <> to <a:1> of 2+3+0"},
        {CONFIG(WHOLE ", 'evaluator': ['f:6']", "worker", "1"), "worker at <> to <a:1> of 2+3+1"},
        {CONFIG("'worker': {}, 'ps': ['a:1']", "ps", "0"), "first at <a:1> to <a:1> of 0+0+0"},
        {CONFIG("'worker': {}, 'ps': ['b:2']", "ps", "4"), "server at <b:2> to <> of 0+0+0"},
        {CONFIG("'worker': {}, 'ps': []", "master", "0"), "worker at <> to <> of 0+0+0"},
        {CONFIG("'worker': {'3': 'd:4'}, 'ps': null", "worker", "3"),
         "worker at <> to <> of 0+0+0"},
        {CONFIG("'ps': {'0': 'a:1', '2': 'b:2'}", "ps", "2"), "server at <b:2> to <a:1> of 0+0+0"},
        {"{'sparseCluster': {'worker': null, 'ps': ['b:2']}, 'task': {'type': 'ps', 'index': 1}}",
         "server at <b:2> to <> of 0+0+0"},
        {CONFIG("'worker': ['d:4', 'e:5']", "worker", "0"),
         "first+worker at <d:4> to <d:4> of 1+2+0"},
        {CONFIG("'worker': ['d:4'], 'master': ['c:3']", "worker", "0"),
         "worker at <> to <c:3> of 1+2+0"},
        {CONFIG("", "chief", "0"), "alone"},
        {"{}", "alone"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct ps_error err;
        struct ps_resolved_task p;
        assert_succeeds(read_config(&p, cases[i][0], &err));
        assert_placed(&p, cases[i][1]);
    }
}

static void a_bad_tf_config_is_named(void **state)
{
    static const char *const cases[][2] = {
        {"[]", "expected an object"},
        {"{'cluster': 3}", "not a JSON object"},
        {"{'cluster': {'ps': ['a:1']}}", "task.type is missing"},
        {CONFIG(WHOLE, "boss", "0"), "not `boss`"},
        {CONFIG(WHOLE, "worker", "2"), "cluster.worker has 2 addresses"},
        {CONFIG(WHOLE, "worker", "-1"), "task.index"},
        {CONFIG(WHOLE, "worker", "0.5"), "task.index"},
        {CONFIG("'ps': 'a:1'", "ps", "0"), "not a list"},
        {CONFIG("'ps': [7]", "ps", "0"), "cluster.ps[0] is not a valid address"},
        {CONFIG("'ps': ['::1:5']", "ps", "0"), "[v6]:port"},
        {CONFIG("'ps': ['a:0']", "ps", "0"), "needs a host and a port"},
        {CONFIG("'ps': [], 'worker': {}", "ps", "0"), "lacks this task"},
    };
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        struct ps_error err;
        assert_fails(read_config(&(struct ps_resolved_task){0}, cases[i][0], &err), cases[i][1]);
    }
}

static void slurms_tasks_agree_on_server_0(void **state)
{
    static const char *const cases[][2] = {
        {"0", "first at <> to <n07:20098> of 2+2+1"},
        {"1", "server at <> to <n07:20098> of 2+2+1"},
        {"3", "worker at <> to <n07:20098> of 2+2+1"},
        {"4", "side-car at <> to <n07:20098> of 2+2+1"},
    };
    struct ps_error err;
    struct ps_resolved_task p;
    struct ps_slurm_variables v = {
        .ntasks = "5", .job_id = "1", .step_id = "1", "n[07-08]", .job_nodelist = "n[01-08]"};
    for (size_t i = 0; i < PS_COUNT_OF(cases); i++) {
        v.procid = cases[i][0];
        assert_succeeds(ps_cluster_resolver_read_slurm(&p, &v, 2, true, &err));
        assert_placed(&p, cases[i][1]);
    }
    v.step_nodelist = v.step_id = NULL;
    assert_succeeds(ps_cluster_resolver_read_slurm(&p, &v, 1, false, &err));
    assert_placed(&p, "worker at <> to <n01:20097> of 1+4+0");
    assert_fails(ps_cluster_resolver_read_slurm(&p, &v, 4, true, &err), "leave no worker");
    v.procid = "5";
    assert_fails(ps_cluster_resolver_read_slurm(&p, &v, 1, false, &err), "SLURM_NTASKS is 5");
    v.procid = "-1";
    assert_fails(ps_cluster_resolver_read_slurm(&p, &v, 1, false, &err), "SLURM_PROCID: expected");
    assert_succeeds(ps_cluster_resolver_read_slurm(&p, &(struct ps_slurm_variables){"0", "0", "1"},
                                                   2, true, &err));
    assert_placed(&p, "alone");
}

static void yaml_gets_no_raw_line_break(void **state)
{
    struct ps_buffer text = {0};
    ps_put_yaml_text(&text, "$(A) \"\\\n\t\x7f\xc2\x85\xe2\x80\xa8\xef\xbb\xbf\xc3\xa9", 0);
    assert_text(&text, "\"$(A) \\\"\\\\\\n\\u0009\\u007F\\u0085\\u2028\\uFEFF\xc3\xa9\"");
    ps_put_yaml_text(&text, "$(A)$$", '$');
    assert_text(&text, "\"$$(A)$$$$\"");
}

RUN_TESTS(TEST(host_lists_expand), TEST(bad_host_lists_are_refused),
          TEST(each_form_of_tf_config_gives_its_role), TEST(a_bad_tf_config_is_named),
          TEST(slurms_tasks_agree_on_server_0), TEST(yaml_gets_no_raw_line_break))
