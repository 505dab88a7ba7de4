/* The simulator against code that it did not come from: nvcc's PTX and the toolkit's headers. */
#include "tests/sim/rig/rig.h"

#include "tests/sim/cuda/sizes.h"
#include "tests/sim/cuda/twins.h"
#include "tests/support/rng.h"

#include <float.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* nvcc has one optimiser for cards before sm_100, and another for the rest. */
static const int arches[] = {75, 120, 80, 90};

typedef struct {
    const char *file;
    char *ptx[LENGTH(arches)];
} source;

static source twin_source = {.file = "twins.cu"}, kernel_source = {.file = "kernels.cu"};

static const char *ptx_of(source *s, int target)
{
    if (!s->ptx[target])
        s->ptx[target] = compile_cuda(s->file, arches[target]);
    return s->ptx[target];
}

static CUfunction start_with(const char *ptx, int target, const char *name)
{
    CUmodule module;
    CUfunction f;
    start("ARCH=%d SEED=%d", arches[target], target);
    ok(cuModuleLoadData(&module, ptx));
    ok(cuModuleGetFunction(&f, module, name));
    return f;
}

TEST(declarations_match_the_toolkit)
{
    char *ptx = compile_cuda("declarations.cu", 75);
    assert_contains(ptx, ".target sm_75");
    free(ptx);
}

/* ---- One expression on both sides ---- */

enum { SAMPLES = 2000 };

typedef struct {
    size_t size;
    bool real;
} format;

typedef struct {
    const char *name;
    format argument, result;
    uint64_t ulps;
    void (*host)(void *out, const void *in);
} twin;

#define HOST_SAME(name, argument, result, ulps, expression)                                        \
    static void host_##name(void *out, const void *in)                                             \
    {                                                                                              \
        const argument *x = in;                                                                    \
        for (int i = 0; i < SAMPLES; i++) {                                                        \
            __attribute__((unused)) const argument a = x[i], b = x[SAMPLES + i],                   \
                                                   c = x[2 * SAMPLES + i];                         \
            ((result *)out)[i] = (expression);                                                     \
        }                                                                                          \
    }
#define HOST_PAIR(name, argument, result, ulps, card, host)                                        \
    HOST_SAME(name, argument, result, ulps, host)
TWINS(HOST_SAME, HOST_PAIR) // NOLINT(performance-type-promotion-in-math-fn): on purpose

#define FORMAT(type)                                                                               \
    {                                                                                              \
        sizeof(type), _Generic((type)0, float : true, double : true, default : false)              \
    }
#define TWIN(name, argument, result, ulps, ...)                                                    \
    {#name, FORMAT(argument), FORMAT(result), ulps, host_##name},
static const twin twins[] = {TWINS(TWIN, TWIN)};

static double random_real(rng *r)
{
    static const double edges[] = {0,    -0.0,  1,       -1,       0.5,       2.5,
                                   -3.5, 1e-40, FLT_MAX, INFINITY, -INFINITY, NAN};
    if (rng_chance(r, 0.15))
        return RNG_PICK(r, edges);
    const int range = rng_chance(r, 0.8) ? 5 : 100;
    return ldexp(rng_uniform(r, -1, 1), (int)rng_between(r, -range, range));
}

static void draw(void *out, format f, rng *r)
{
    const double real = random_real(r);
    const float narrow = (float)real;
    const uint64_t whole = (rng_bits(r) >> rng_below(r, 64)) ^ -(uint64_t)rng_chance(r, 0.3);
    memcpy(out, !f.real ? (void *)&whole : f.size == 4 ? (void *)&narrow : &real, f.size);
}

/* Neighbouring values have neighbouring ranks, and all NaNs have one. */
static uint64_t rank(const char *value, format f)
{
    uint64_t bits = 0;
    memcpy(&bits, value, f.size);
    if (!f.real)
        return bits;
    const uint64_t sign = UINT64_C(1) << (8 * f.size - 1), size = bits & ~sign;
    if (size > (f.size == 4 ? 0x7f800000 : UINT64_C(0x7ff) << 52))
        return 0;
    return bits & sign ? sign - size - 1 : sign + size;
}

static void compare_twin(const twin *t, const char *ptx, int target)
{
    static _Alignas(8) char in[3 * SAMPLES * 8], expected[SAMPLES * 8], actual[SAMPLES * 8];
    rng r = {(uint64_t)target};
    for (size_t i = 0; i < 3 * SAMPLES; i++)
        draw(in + i * t->argument.size, t->argument, &r);
    t->host(expected, in);
    CUfunction f = start_with(ptx, target, t->name);
    CUdeviceptr out = allocate(SAMPLES * t->result.size);
    CUdeviceptr arguments = upload(in, 3 * SAMPLES * t->argument.size);
    ok(cuLaunchKernel(f, (SAMPLES + 95) / 96, 1, 1, 96, 1, 1, 0, NULL,
                      (void *[]){&out, &arguments, &(int){SAMPLES}}, NULL));
    download(actual, out, SAMPLES * t->result.size);
    for (int i = 0; i < SAMPLES; i++) {
        const uint64_t a = rank(actual + i * t->result.size, t->result);
        const uint64_t e = rank(expected + i * t->result.size, t->result);
        if ((a > e ? a - e : e - a) > t->ulps)
            fail_with("sample %d on sm_%d has rank %" PRIx64 ", not %" PRIx64, i, arches[target], a,
                      e);
    }
}

static void twin_agrees(void **state)
{
    for (int target = 0; target < sample_or_soak(2, LENGTH(arches)); target++)
        compare_twin(*state, ptx_of(&twin_source, target), target);
}

/* ---- Threads that work together ---- */

static float matrix[ROWS][COLUMNS];

static double copied(int i)
{
    return matrix[i / COLUMNS][i % COLUMNS];
}

static double transposed(int i)
{
    return matrix[i % ROWS][i / ROWS];
}

static double scanned(int i)
{
    return copied(i) + (i % COLUMNS ? scanned(i - 1) : 0);
}

static double row_sum(int row)
{
    return scanned(row * COLUMNS + COLUMNS - 1);
}

static int count_up_to(int row, int limit)
{
    int count = 0;
    for (int c = 0; c < COLUMNS; c++)
        count += matrix[row][c] <= limit;
    return count;
}

static double positives(int row)
{
    return COLUMNS - count_up_to(row, 0);
}

static double sorted(int i)
{
    int value = -LARGEST;
    while (count_up_to(i / COLUMNS, value) <= i % COLUMNS)
        value++;
    return value;
}

static double frequency(int bin)
{
    int count = 0;
    for (int i = 0; i < ELEMENTS; i++)
        count += copied(i) == bin - LARGEST;
    return count;
}

static double softened(int i)
{
    double sum = 0;
    for (int c = 0; c < COLUMNS; c++)
        sum += exp(matrix[i / COLUMNS][c] - copied(i));
    return 1 / sum;
}

static double standardised(int i)
{
    const double mean = row_sum(i / COLUMNS) / COLUMNS;
    double squares = 0;
    for (int c = 0; c < COLUMNS; c++)
        squares += pow(matrix[i / COLUMNS][c] - mean, 2);
    return (copied(i) - mean) / sqrt(squares / COLUMNS);
}

static double convolved(int i)
{
    double sum = 0;
    for (int tap = 0; tap < 9; tap++) {
        const int y = i / COLUMNS + tap / 3 - 1, x = i % COLUMNS + tap % 3 - 1;
        if (y >= 0 && y < ROWS && x >= 0 && x < COLUMNS)
            sum += (tap + 1) * matrix[y][x];
    }
    return sum;
}

static double gram(int i)
{
    double sum = 0;
    for (int k = 0; k < COLUMNS; k++)
        sum += matrix[i / ROWS][k] * matrix[i % ROWS][k];
    return sum;
}

typedef struct {
    const char *name;
    unsigned grid[3], block[3];
    int count;
    double (*answer)(int i);
    double tolerance;
} team;

static const team teams[] = {
    {"copy_strided", {3, 1, 1}, {50, 1, 1}, ELEMENTS, copied, 0},
    {"copy_vectors", {14, 1, 1}, {128, 1, 1}, ELEMENTS, copied, 0},
    {"copy_in_3d", {3, 4, 6}, {5, 7, 3}, ELEMENTS, copied, 0},
    {"copy_through_halves", {55, 1, 1}, {128, 1, 1}, ELEMENTS, copied, 0},
    {"copy_generic", {55, 1, 1}, {128, 1, 1}, ELEMENTS, copied, 0},
    {"transpose_padded", {4, 3, 1}, {32, 8, 1}, ELEMENTS, transposed, 0},
    {"transpose_unpadded", {4, 3, 1}, {32, 32, 1}, ELEMENTS, transposed, 0},
    {"row_sums_by_tree", {ROWS, 1, 1}, {128, 1, 1}, ROWS, row_sum, 0},
    {"row_sums_by_warp_barriers", {ROWS, 1, 1}, {32, 1, 1}, ROWS, row_sum, 0},
    {"row_sums_by_groups", {5, 1, 1}, {128, 1, 1}, ROWS, row_sum, 0},
    {"row_sums_by_atomics", {ROWS, 1, 1}, {128, 1, 1}, ROWS, row_sum, 0},
    {"row_sums_by_redux", {ROWS, 1, 1}, {32, 1, 1}, ROWS, row_sum, 0},
    {"row_sums_by_producer", {1, 1, 1}, {64, 1, 1}, ROWS, row_sum, 0},
    {"row_sums_by_last_block", {ROWS, 1, 1}, {96, 1, 1}, ROWS, row_sum, 0},
    {"positives_by_barrier", {ROWS, 1, 1}, {101, 1, 1}, ROWS, positives, 0},
    {"positives_by_ballot", {ROWS, 1, 1}, {32, 1, 1}, ROWS, positives, 0},
    {"row_scans", {ROWS, 1, 1}, {32, 1, 1}, ELEMENTS, scanned, 0},
    {"row_sorts", {ROWS, 1, 1}, {128, 1, 1}, ELEMENTS, sorted, 0},
    {"softmax", {ROWS, 1, 1}, {32, 1, 1}, ELEMENTS, softened, 1e-6},
    {"standardise", {ROWS, 1, 1}, {32, 1, 1}, ELEMENTS, standardised, 1e-6},
    {"histogram", {1, 1, 1}, {256, 1, 1}, 2 * LARGEST + 1, frequency, 0},
    {"convolve", {55, 1, 1}, {128, 1, 1}, ELEMENTS, convolved, 0},
    {"gram_plain", {39, 1, 1}, {128, 1, 1}, ROWS *ROWS, gram, 0},
    {"gram_tiled", {2, 2, 1}, {256, 1, 1}, ROWS *ROWS, gram, 0},
};

static const team *team_named(const char *name)
{
    const team *t = teams;
    while (strcmp(t->name, name) != 0)
        t++;
    return t;
}

/* Runs the kernel. If the driver sees no fault, gives the largest error. */
static CUresult run_team(const team *t, const char *ptx, int target, double *error)
{
    static float actual[ELEMENTS];
    rng r = {7};
    for (int i = 0; i < ELEMENTS; i++)
        matrix[i / COLUMNS][i % COLUMNS] = (float)rng_between(&r, -LARGEST, LARGEST);
    const size_t bytes = (size_t)t->count * sizeof(float);
    CUfunction f = start_with(ptx, target, t->name);
    CUdeviceptr out = allocate(bytes), in = upload(matrix, sizeof matrix);
    ok(cuLaunchKernel(f, t->grid[0], t->grid[1], t->grid[2], t->block[0], t->block[1], t->block[2],
                      128, NULL, (void *[]){&out, &in}, NULL));
    const CUresult status = cuMemcpyDtoH_v2(actual, out, bytes);
    *error = 0;
    for (int i = 0; !status && i < t->count; i++)
        *error = fmax(*error, isnan(actual[i]) ? INFINITY : fabs(actual[i] - t->answer(i)));
    return status;
}

static void team_agrees(void **state)
{
    const team *t = *state;
    for (int target = 0; target < sample_or_soak(2, LENGTH(arches)); target++) {
        double error;
        ok(run_team(t, ptx_of(&kernel_source, target), target, &error));
        assert_near(error, 0, t->tolerance);
    }
}

/* ---- Faults planted in nvcc's text ---- */

/* Runs a kernel with the first `old` in its text overwritten by `new`, which is no longer. */
static CUresult run_spoiled(const char *name, const char *old, const char *new, double *error)
{
    const char *clean = ptx_of(&kernel_source, 0);
    char *ptx = memcpy(checked_calloc(strlen(clean) + 1, 1), clean, strlen(clean) + 1), entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    char *at = strstr(strstr(ptx, entry), old);
    assert_non_null(at);
    memcpy(at, new, strlen(new)); // NOLINT(bugprone-not-null-terminated-result)
    const CUresult status = run_team(team_named(name), ptx, 0, error);
    free(ptx);
    return status;
}

TEST(a_dropped_barrier_is_caught)
{
    static const char *const names[] = {"transpose_padded",    "row_sums_by_tree", "row_sorts",
                                        "row_sums_by_atomics", "histogram",        "gram_tiled"};
    double error;
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_cuda(run_spoiled(names[i], "bar.sync", "//", &error), CUDA_ERROR_LAUNCH_FAILED,
                    "races");
    assert_cuda(run_spoiled("row_sums_by_warp_barriers", "bar.warp.sync", "//", &error),
                CUDA_ERROR_LAUNCH_FAILED, "races");
}

TEST(a_missing_bounds_check_is_caught)
{
    double error;
    assert_cuda(run_spoiled("copy_vectors", "@%p1 bra", "//", &error), CUDA_ERROR_ILLEGAL_ADDRESS,
                "of an allocation of 28000 bytes");
}

TEST(ex2_without_log2_e_gives_wrong_answers)
{
    double error;
    ok(run_spoiled("softmax", "0f3FB8AA3B", "0f3F800000", &error));
    assert_true(error > 1000 * team_named("softmax")->tolerance);
}

/* ---- Counters ---- */

static sim_traffic traffic_of(const char *name)
{
    double error;
    ok(run_team(team_named(name), ptx_of(&kernel_source, 0), 0, &error));
    const sim_profile *p;
    for (size_t i = 0; (p = plait_sim.profile(i))->runs == 0; i++)
        ;
    assert_string_equal(p->name, name);
    return p->traffic;
}

TEST(counters_tell_good_kernels_from_bad)
{
    assert_int_equal(traffic_of("transpose_padded").bank_conflicts, 0);
    assert_int_equal(traffic_of("gram_tiled").bank_conflicts, 0);
    /* Each column is read as 32, 32 and 6 rows, all from one bank. */
    assert_int_equal(traffic_of("transpose_unpadded").bank_conflicts, COLUMNS * (31 + 31 + 5));
    const sim_traffic dense = traffic_of("copy_vectors"), strided = traffic_of("gram_plain");
    assert_int_equal(dense.bytes_used, 2 * sizeof matrix);
    assert_int_equal(dense.sectors * 32, dense.bytes_used);
    assert_true(strided.sectors * 32 > 7 * strided.bytes_used);
}

int main(void)
{
    enum { OTHERS = 5 };
    struct CMUnitTest tests[OTHERS + LENGTH(twins) + LENGTH(teams)] = {
        cmocka_unit_test(declarations_match_the_toolkit),
        cmocka_unit_test(a_dropped_barrier_is_caught),
        cmocka_unit_test(a_missing_bounds_check_is_caught),
        cmocka_unit_test(ex2_without_log2_e_gives_wrong_answers),
        cmocka_unit_test(counters_tell_good_kernels_from_bad),
    };
    struct CMUnitTest *next = tests + OTHERS;
    for (const twin *t = twins; t < twins + LENGTH(twins); t++)
        *next++ = (struct CMUnitTest){t->name, twin_agrees, .initial_state = (void *)t};
    for (const team *t = teams; t < teams + LENGTH(teams); t++)
        *next++ = (struct CMUnitTest){t->name, team_agrees, .initial_state = (void *)t};
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    for (size_t i = 0; i < LENGTH(arches); i++) {
        free(twin_source.ptx[i]);
        free(kernel_source.ptx[i]);
    }
    return failures;
}
