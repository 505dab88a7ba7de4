/* Host nodes that fail, taps, and the search for NaN, on every device. Results and gradients of
 * host nodes are in the table of cases. */
#include <math.h>
#include <pthread.h>

#include "tests/ptx/simulator.h"
#include "tests/runtime/fixture.h"

enum { WIDTH = 4, DEVICES = 4 };

static plait_compile_options device_number(int number)
{
    static const char *const names[DEVICES] = {"reference", "cpu", "cuda", "cuda"};
    simulate(90);
    return *PLAIT_COMPILE(.device = names[number],
                          .launch = number == 3 ? PLAIT_LAUNCH_STREAMS : PLAIT_LAUNCH_GRAPH);
}

typedef struct {
    plait_graph *graph;
    plait_scope net;
    plait_tensor x;
    float data[2][WIDTH];
    plait_store *store;
    plait_plan *plan;
} model;

static void declare(model *m)
{
    *m = (model){plait_graph_new(), .data = {{1, 2, 3, 4}, {4, 1, 2, 2}}};
    m->net = plait_scope_new(m->graph, "net");
    m->x = plait_input(m->graph, "x", PLAIT_F32, PLAIT_SHAPE(2, WIDTH));
}

static plait_tensor layer(const model *m, const char *name, plait_tensor x)
{
    return plait_linear(plait_scope_child(m->net, name), x, WIDTH, NULL);
}

static void compile(model *m, const plait_compile_options *options)
{
    m->store = new_store(1);
    assert_ok(plait_compile(m->graph, m->store, options, &m->plan));
    assert_ok(plait_plan_bind(m->plan, "x", m->data, sizeof m->data));
}

static void release(const model *m)
{
    plait_plan_free(m->plan);
    plait_store_free(m->store);
    plait_graph_free(m->graph);
}

/* ---- Host nodes ---- */

typedef struct {
    pthread_t thread;
    int calls, gradients;
    bool refuses;
} record;

static void copy_floats(plait_array to, plait_array from)
{
    for (int i = 0; i < 2 * WIDTH; i++)
        ((float *)to.data)[i] = ((const float *)from.data)[i];
}

static plait_status pass_on(const plait_host_call *call)
{
    record *r = call->context;
    volatile float least = 0x1p-126F;
    r->calls += pthread_equal(pthread_self(), r->thread) && least / 2 > 0;
    copy_floats(call->result, call->inputs[0]);
    return PLAIT_OK;
}

static plait_status pass_back(const plait_host_call *call)
{
    record *r = call->context;
    r->gradients++;
    copy_floats(call->result, call->output_gradient);
    return r->refuses ? plait_fail(PLAIT_E_IO, "not now") : PLAIT_OK;
}

/* The last layer's update could be made long before the host's gradient is called. */
static void declare_with_host(model *m, record *r)
{
    declare(m);
    const plait_tensor inputs[] = {layer(m, "first", m->x), m->x};
    const plait_tensor y =
        plait_host(plait_scope_child(m->net, "mine"), inputs, 2, PLAIT_F32, plait_shape_of(m->x),
                   PLAIT_HOST(.function = pass_on, .gradient = pass_back, .context = r));
    const plait_tensor z = layer(m, "third", layer(m, "second", y));
    plait_minimize(plait_mean(plait_mul(z, z), PLAIT_ALL_AXES), PLAIT_ADAMW(.lr = 0.1));
}

TEST(a_failed_host_function_changes_nothing)
{
    for (int device = 0; device < DEVICES; device++) {
        const plait_compile_options options = device_number(device);
        record steady = {.thread = pthread_self()}, flaky = steady;
        model a, b;
        declare_with_host(&a, &steady);
        declare_with_host(&b, &flaky);
        compile(&a, &options);
        compile(&b, &options);
        for (int step = 0; step < 2; step++) {
            flaky.refuses = true;
            assert_status(plait_plan_step(b.plan), PLAIT_E_IO, "net.mine: not now");
            assert_stores_equal(a.store, b.store);
            flaky.refuses = false;
            assert_ok(plait_plan_step(a.plan));
            assert_ok(plait_plan_step(b.plan));
        }
        assert_stores_equal(a.store, b.store);
        /* On this thread, with its denormals, and with no gradient for x. */
        assert_int_equal(steady.calls, 2);
        assert_int_equal(steady.gradients, 2);
        release(&a);
        release(&b);
    }
}

static plait_status reverse(const plait_host_call *call)
{
    float *held = call->scratch;
    for (int i = 0; i < 2 * WIDTH; i++)
        held[2 * WIDTH - 1 - i] = ((const float *)call->inputs[0].data)[i];
    copy_floats(call->result, (plait_array){.data = held});
    return PLAIT_OK;
}

TEST(a_host_function_has_scratch_and_a_requirement_names_its_breach)
{
    for (int device = 0; device < DEVICES; device++) {
        const plait_compile_options options = device_number(device);
        model m;
        declare(&m);
        const plait_tensor y =
            plait_host(m.net, &m.x, 1, PLAIT_F32, plait_shape_of(m.x),
                       PLAIT_HOST(.function = reverse, .scratch = sizeof m.data));
        plait_output(plait_require(m.net, y, plait_less(y, plait_like(y, 5)), PLAIT_E_CLASSES,
                                   "100%s is too large"),
                     "y");
        compile(&m, &options);
        float read[2 * WIDTH];
        assert_ok(plait_plan_step(m.plan));
        assert_ok(plait_plan_read(m.plan, "y", read, sizeof read));
        assert_memory_equal(read, ((float[]){2, 2, 1, 4, 4, 3, 2, 1}), sizeof read);
        m.data[0][0] = m.data[0][1] = 5;
        assert_status(plait_plan_step(m.plan), PLAIT_E_CLASSES,
                      "net: 100%s is too large, at [1, 2]");
        release(&m);
    }
}

static void assert_host_refused(size_t count, plait_dtype dtype, plait_host_function *function,
                                plait_status status, const char *words)
{
    model m;
    declare(&m);
    plait_tensor inputs[PLAIT_MAX_HOST_INPUTS + 1] = {m.x};
    plait_host(m.net, inputs, count, dtype, PLAIT_SCALAR, PLAIT_HOST(.function = function));
    assert_status(plait_graph_status(m.graph), status, words);
    release(&m);
}

TEST(a_bad_host_node_is_refused)
{
    assert_host_refused(1, PLAIT_F32, NULL, PLAIT_E_ARGUMENT, "net: host: there is no function");
    assert_host_refused(0, PLAIT_F32, pass_on, PLAIT_E_ARGUMENT, "from 1 to 8");
    assert_host_refused(9, PLAIT_F32, pass_on, PLAIT_E_LIMIT, "from 1 to 8");
    assert_host_refused(2, PLAIT_F32, pass_on, PLAIT_E_ARGUMENT, "operand 2 is not a tensor");
    assert_host_refused(1, 99, pass_on, PLAIT_E_PRECISION, NULL);
}

TEST(a_second_derivative_through_the_host_is_refused)
{
    model m;
    declare(&m);
    plait_tensor dx, ddx;
    plait_grad(plait_host(m.net, &m.x, 1, PLAIT_F32, plait_shape_of(m.x),
                          PLAIT_HOST(.function = pass_on, .gradient = pass_back)),
               &m.x, 1, &dx);
    assert_ok(plait_graph_status(m.graph));
    plait_grad(dx, &m.x, 1, &ddx);
    assert_status(plait_graph_status(m.graph), PLAIT_E_ARGUMENT, "cannot be differentiated");
    release(&m);
}

/* ---- Taps ---- */

TEST(a_tap_reaches_inside_a_layer)
{
    model m;
    declare(&m);
    const plait_scope inner = plait_scope_child(m.net, "first");
    const plait_tensor y = layer(&m, "first", m.x);
    plait_minimize(plait_sum(layer(&m, "second", y), PLAIT_ALL_AXES), PLAIT_SGD(.lr = 0));
    assert_int_equal(plait_tap(inner, "add", -1).id, y.id);
    assert_int_equal(plait_tap(inner, NULL, 0).id, plait_tap(inner, "matmul", -1).id);
    plait_output(plait_tap(inner, "matmul", 0), "product");
    compile(&m, PLAIT_COMPILE(.device = "cpu"));

    float w[WIDTH][WIDTH], product[2][WIDTH];
    assert_ok(plait_plan_step(m.plan));
    assert_ok(plait_plan_read(m.plan, "product", product, sizeof product));
    assert_ok(plait_store_read(m.store, "net.first.weight", w, sizeof w));
    assert_near(product[0][1], w[1][0] + 2 * w[1][1] + 3 * w[1][2] + 4 * w[1][3], 1e-5);

    plait_tap(inner, "matmul", 1);
    assert_status(plait_graph_status(m.graph), PLAIT_E_ARGUMENT,
                  "net.first: tap: there is no matmul number 1; it has 1");
    release(&m);
}

/* ---- The first NaN ---- */

static void declare_with_root(model *m)
{
    declare(m);
    const plait_scope risky = plait_scope_child(m->net, "risky");
    const plait_tensor gain = plait_state(risky, "gain", PLAIT_F32, PLAIT_SCALAR,
                                          PLAIT_STATE(.value = 1, .parameter = true));
    const plait_tensor y = layer(m, "last", plait_sqrt(plait_mul(m->x, gain)));
    plait_minimize(plait_sum(y, PLAIT_ALL_AXES), PLAIT_SGD(.lr = 1e-3));
}

TEST(the_first_nan_is_named)
{
    static const struct {
        float x;
        const char *words;
    } causes[] = {
        {NAN, "the first NaN is in the input x"},
        {-1, "the first NaN comes from net.risky: sqrt [2,4]"},
        {0, "the first NaN comes from net.risky (backward): mul [2,4]"},
    };
    for (int device = 0; device < DEVICES; device++) {
        plait_compile_options options = device_number(device);
        model plain, watched;
        declare_with_root(&plain);
        declare_with_root(&watched);
        compile(&plain, &options);
        options.find_nan = true;
        compile(&watched, &options);
        for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
            watched.data[1][2] = causes[i].x;
            assert_status(plait_plan_step(watched.plan), PLAIT_E_NON_FINITE, causes[i].words);
            assert_stores_equal(plain.store, watched.store);
        }
        watched.data[1][2] = 2;
        assert_ok(plait_plan_step(watched.plan));
        release(&plain);
        release(&watched);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_host_function_changes_nothing),
        cmocka_unit_test(a_host_function_has_scratch_and_a_requirement_names_its_breach),
        cmocka_unit_test(a_bad_host_node_is_refused),
        cmocka_unit_test(a_second_derivative_through_the_host_is_refused),
        cmocka_unit_test(a_tap_reaches_inside_a_layer),
        cmocka_unit_test(the_first_nan_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
