/* Corners of instructions that nvcc's kernels do not reach, and text that must be refused. */
#include "tests/sim/rig/rig.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* Each leaves a result in register 9 of the kind named. The answers follow from the manual. */
static const struct {
    const char *text, *result;
    uint64_t bits;
} answers[] = {
    {"add.rz.f32 %f9, 0f3F800000, 0f33C00000;", "f", 0x3f800000},
    {"add.rn.f32 %f9, 0f3F800000, 0f33C00000;", "f", 0x3f800001},
    {"sub.rm.f32 %f9, 1.0, 1.0;", "f", 0x80000000},
    {"div.rp.f64 %fd9, 1.0, 3.0;", "fd", 0x3fd5555555555556},
    {"fma.rn.f32 %f9, 0f3F800001, 0f3F7FFFFE, -1.0;", "f", 0xa8800000},
    {"mul.rn.f32 %f9, 0f00000002, 0.5;", "f", 1},
    {"mul.rn.ftz.f32 %f9, 0f80800000, 0.5;", "f", 0x80000000},
    {"add.sat.f32 %f9, 0f7FC00000, 1.0;", "f", 0},
    {"add.f32 %f9, 0fFFC00123, 1.0;", "f", 0x7fffffff},
    {"max.f32 %f9, 0f7FC00000, 1.0;", "f", 0x3f800000},
    {"max.f32 %f9, 1.0, 0f7FC00000;", "f", 0x3f800000},
    {"max.NaN.f32 %f9, 1.0, 0f7FC00000;", "f", 0x7fffffff},
    {"max.f32 %f9, 0f80000000, 0.0;", "f", 0},
    {"min.f32 %f9, 0.0, 0f80000000;", "f", 0x80000000},
    {"copysign.f32 %f9, -1.0, 2.0;", "f", 0xc0000000},
    {"div.approx.f32 %f9, 1.0, 0f7F000000;", "f", 0},
    {"ex2.approx.f32 %f9, 0fFF800000;", "f", 0},
    {"cvt.rzi.s32.f32 %r9, 1e20;", "r", 0x7fffffff},
    {"cvt.rzi.u32.f32 %r9, -5.0;", "r", 0},
    {"cvt.rzi.s32.f32 %r9, 0f7FC00000;", "r", 0},
    {"cvt.rzi.s32.f64 %r9, 0d7FF8000000000000;", "r", 0x80000000},
    {"cvt.rzi.u64.f32 %rd9, 0f5F000000;", "rd", 0x8000000000000000},
    {"cvt.rni.s32.f32 %r9, 2.5;", "r", 2},
    {"cvt.rmi.s8.f32 %r9, -300.5;", "r", 0xffffff80},
    {"cvt.sat.u8.s32 %r9, 300;", "r", 255},
    {"cvt.s64.s8 %rd9, 0x80;", "rd", 0xffffffffffffff80},
    {"cvt.rz.f32.u32 %f9, -1;", "f", 0x4f7fffff},
    {"cvt.rn.f32.u64 %f9, 0x1000001000000001;", "f", 0x5d800001},
    {"cvt.rn.f16.f32 %h9, 65520.0;", "h", 0x7c00},
    {"cvt.rz.f16.f32 %h9, 1e9;", "h", 0x7bff},
    {"cvt.rn.f16.f32 %h9, 0f33C00000;", "h", 2},
    {"cvt.rn.bf16.f32 %h9, 0f3F808000;", "h", 0x3f80},
    {"cvt.rn.bf16.f32 %h9, 0f3FFF8000;", "h", 0x4000},
    {"cvt.rn.f16x2.f32 %r9, 1.0, -2.0;", "r", 0x3c00c000},
    {"cvt.rn.bf16x2.f32 %r9, 1.0, -2.0;", "r", 0x3f80c000},
    {"mov.b16 %h1, 0x83ff; cvt.f32.f16 %f9, %h1;", "f", 0xb87fc000},
    {"shl.b32 %r9, 1, 32;", "r", 0},
    {"shr.s32 %r9, -8, 200;", "r", 0xffffffff},
    {"shr.u16 %h9, -1, 4;", "h", 0xfff},
    {"shf.l.clamp.b32 %r9, 5, 9, 40;", "r", 5},
    {"shf.r.wrap.b32 %r9, 0x10, 1, 36;", "r", 0x10000001},
    {"div.s32 %r9, 0x80000000, -1;", "r", 0x80000000},
    {"div.s64 %rd9, 0x8000000000000000, -1;", "rd", 0x8000000000000000},
    {"rem.s32 %r9, -7, 2;", "r", 0xffffffff},
    {"mad.hi.s32 %r9, -1, 5, 3;", "r", 2},
    {"mul.wide.s16 %r9, -2, 300;", "r", 0xfffffda8},
    {"bfe.s32 %r9, 0xf0, 4, 4;", "r", 0xffffffff},
    {"bfe.s32 %r9, 0x80000000, 28, 9;", "r", 0xfffffff8},
    {"bfe.u32 %r9, 0x80000000, 28, 9;", "r", 8},
    {"bfi.b32 %r9, 0xab, -1, 28, 8;", "r", 0xbfffffff},
    {"bfind.s32 %r9, -2;", "r", 0},
    {"bfind.shiftamt.u32 %r9, 0;", "r", 0xffffffff},
    {"clz.b64 %r9, 0;", "r", 64},
    {"brev.b32 %r9, 6;", "r", 0x60000000},
    {"prmt.b32 %r9, 0x80, 0x11, 0x4180;", "r", 0x1100ff80},
    {"lop3.b32 %r9, 0xf0, 0xcc, 0xaa, 0x1a;", "r", 0x1a},
    {"mov.pred %p0, 1; setp.gt.and.s32 %p1|%p2, -1, 1, %p0; selp.u32 %r9, 7, 8, %p2;", "r", 7},
    {"setp.ltu.f32 %p1, 0f7FC00000, 1.0; selp.u32 %r9, 7, 8, %p1;", "r", 7},
    {"setp.ne.f32 %p1, 0f7FC00000, 1.0; selp.u32 %r9, 7, 8, %p1;", "r", 8},
    {"st.shared.u32 [s], -2; ld.shared.s32 %rd9, [s];", "rd", 0xfffffffffffffffe},
    {"st.shared.u32 [s], 4; atom.shared.cas.b32 %r3, [s], 4, 6; ld.shared.u32 %r9, [s];", "r", 6},
    {"st.shared.u32 [s], 4; red.shared.min.s32 [s], -3; ld.shared.u32 %r9, [s];", "r", 0xfffffffd},
};

TEST(instructions_give_the_manuals_answers)
{
    for (size_t i = 0; i < LENGTH(answers); i++) {
        const char *kind = answers[i].result;
        char body[256];
        snprintf(body, sizeof body, "%s st.global.b%d [%%rd0], %%%s9;", answers[i].text,
                 kind[1]        ? 64
                 : *kind == 'h' ? 16
                                : 32,
                 kind);
        start("ARCH=80");
        uint64_t bits = 0;
        const CUdeviceptr out = upload(&bits, sizeof bits);
        ok(launch(kernel(body), 1, 1, NULL, out, 0));
        download(&bits, out, sizeof bits);
        if (bits != answers[i].bits)
            fail_with("%s gives %#" PRIx64, answers[i].text, bits);
    }
}

static double reciprocal(double x)
{
    return 1 / x;
}

static double reciprocal_root(double x)
{
    return 1 / sqrt(x);
}

/* Over [0.55, 0.95], with the bound on the absolute or the relative error. */
static const struct {
    const char *name;
    double (*exact)(double);
    double log_bound;
    bool relative;
} approximations[] = {
    {"ex2", exp2, -21.67, false},    {"lg2", log2, -22, false},
    {"sin", sin, -20.5, false},      {"cos", cos, -20.5, false},
    {"tanh", tanh, -11, true},       {"sqrt", sqrt, -23, true},
    {"rcp", reciprocal, -23, false}, {"rsqrt", reciprocal_root, -22.9, true},
};

TEST(approximations_reach_their_bounds_both_ways)
{
    enum { COUNT = 1024 };
    float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = 0.55f + 0.4f * (float)i / COUNT;
    for (size_t a = 0; a < LENGTH(approximations); a++) {
        char body[256];
        snprintf(
            body, sizeof body,
            "ld.global.f32 %%f0, [%%rd3]; %s.approx.f32 %%f1, %%f0; st.global.f32 [%%rd2], %%f1;",
            approximations[a].name);
        start("ARCH=75");
        const CUdeviceptr out = allocate(sizeof y);
        ok(launch(kernel(body), 1, COUNT, NULL, out, upload(x, sizeof x)));
        download(y, out, sizeof y);
        double low = 0, high = 0;
        for (int i = 0; i < COUNT; i++) {
            const double exact = approximations[a].exact(x[i]);
            const double error = (y[i] - exact) / (approximations[a].relative ? exact : 1);
            low = fmin(low, error / exp2(approximations[a].log_bound));
            high = fmax(high, error / exp2(approximations[a].log_bound));
        }
        assert_near(low, -0.95, 0.05);
        assert_near(high, 0.95, 0.05);
    }
}

TEST(bad_instructions_are_refused)
{
    static const char *const bodies[][2] = {
        {"redux.sync.add.f32 %f0, %f1, -1;", "line 10: unknown instruction redux.sync.add.f32"},
        {"cvt.rn.f64.f32 %fd0, %f0;", "unknown instruction"},
        {"cvt.f32.f64 %f0, %fd0;", "unknown instruction"},
        {"div.f32 %f0, %f0, %f0;", "unknown instruction"},
        {"max.NaN.f32 %f0, %f0, %f0;", "needs .target sm_80"},
        {"ld.global.L2::256B.f32 %f0, [%rd0];", "needs .target sm_80"},
        {"add.f32 %f0, %f0, %fd0;", "%fd0 has the wrong type"},
        {"add.u32 %r0, %r0, %f0;", "%f0 has the wrong type"},
        {"add.f32 %f0, %f0, 1;", "cannot be the integer"},
        {"add.u32 %r0, %r0;", "expected ','"},
        {"add.u32 %r16, %r0, 1;", "unknown register"},
        {"mov.u32 %tid.x, 1;", "cannot be written"},
        {"ld.global.u32 %r3, [%r2];", "cannot hold this address"},
        {"ld.global.v4.u64 {%rd4, %rd5, %rd6, %rd7}, [%rd0];", "more than 16 bytes"},
        {"bra nowhere;", "unknown label nowhere"},
        {".reg .b32 %laneid;", "would hide the special register"},
        {".reg .b32 %r3;", "declared twice"},
        {"// caf\xc3\xa9", "not ASCII"},
        {".shared .b8 t[48200]; st.shared.u8 [t], 0;", "bytes of shared memory"},
    };
    start("ARCH=75");
    const uint64_t objects = plait_sim.totals().live_objects;
    for (size_t i = 0; i < LENGTH(bodies); i++) {
        CUfunction f;
        assert_cuda(load_body(&f, bodies[i][0]), CUDA_ERROR_INVALID_PTX, bodies[i][1]);
    }
    assert_int_equal(plait_sim.totals().live_objects, objects);
}

TEST(versions_and_targets_are_checked)
{
    static const struct {
        const char *header, *words;
        CUresult error;
    } headers[] = {
        {".version 8.0 .target sm_75", "", CUDA_SUCCESS},
        {".version 8.0 .target sm_90a", "", CUDA_SUCCESS},
        {".version 8.1 .target sm_90", "reads up to 8.0", CUDA_ERROR_UNSUPPORTED_PTX_VERSION},
        {".version 7.0 .target sm_90", "needs a later .version", CUDA_ERROR_INVALID_PTX},
        {".version 8.0 .target sm_77", "unknown target", CUDA_ERROR_INVALID_PTX},
    };
    char text[128];
    CUmodule module;
    start("ARCH=90 VERSION=12000");
    for (size_t i = 0; i < LENGTH(headers); i++) {
        snprintf(text, sizeof text, "%s .address_size 64", headers[i].header);
        assert_cuda(cuModuleLoadData(&module, text), headers[i].error, headers[i].words);
    }
    start("ARCH=75");
    assert_cuda(cuModuleLoadData(&module, ".version 7.0 .target sm_80 .address_size 64"),
                CUDA_ERROR_INVALID_PTX, "does not run on sm_75");
}

TEST(text_cut_off_anywhere_is_refused)
{
    static const char whole[] =
        ".version 7.0 .target sm_75 .address_size 64 .entry k(.param .align 8 .b8 p[16]) "
        ".maxntid 32, 1 { .reg .b32 %r<2>; .reg .pred q; /* x */ .pragma \"nounroll\"; top: "
        "ld.param.v2.b32 {%r0, %r1}, [p+8]; { setp.eq.b32 q, %r0, 0x1U; @!q bra top; } }";
    CUmodule module;
    start("ARCH=75");
    ok(cuModuleLoadData(&module, whole));
    for (size_t length = (size_t)(strstr(whole, "entry") - whole); whole[length]; length++) {
        char text[sizeof whole] = "";
        assert_cuda(cuModuleLoadData(&module, memcpy(text, whole, length)), CUDA_ERROR_INVALID_PTX,
                    "line 1: ");
    }
}

/* ---- Counters ---- */

static const sim_profile *profile_of_one_warp(const char *body)
{
    start("ARCH=90");
    ok(launch(kernel(body), 1, 32, NULL, allocate(4096), 0));
    ok(cuCtxSynchronize());
    assert_null(plait_sim.profile(1));
    return plait_sim.profile(0);
}

TEST(sectors_are_counted)
{
    static const int cases[][4] = {
        /* stride, offset, sectors, bytes */
        {4, 0, 4, 128},   {4, 4, 5, 128}, {8, 0, 8, 128},
        {64, 0, 32, 128}, {0, 0, 1, 4},   {-4, 124, 4, 128},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char body[128];
        snprintf(body, sizeof body,
                 "mad.wide.s32 %%rd4, %%r0, %d, %%rd0; st.global.u32 [%%rd4+%d], 1;", cases[i][0],
                 cases[i][1]);
        const sim_traffic t = profile_of_one_warp(body)->traffic;
        assert_int_equal(t.global_requests, 1);
        assert_int_equal(t.sectors, cases[i][2]);
        assert_int_equal(t.bytes_used, cases[i][3]);
    }
}

TEST(bank_conflicts_are_counted)
{
    static const struct {
        const char *store;
        int stride, conflicts;
    } cases[] = {
        {"u8 [%r3], 1", 1, 0},           {"u32 [%r3], 1", 0, 0},  {"u32 [%r3], 1", 4, 0},
        {"u32 [%r3], 1", 8, 1},          {"u32 [%r3], 1", 12, 0}, {"u32 [%r3], 1", 32, 7},
        {"u64 [%r3], 1", 8, 0},          {"u64 [%r3], 1", 16, 2}, {"v2.u64 [%r3], {1, 2}", 16, 0},
        {"v2.u64 [%r3], {1, 2}", 32, 4},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char body[128];
        snprintf(body, sizeof body,
                 "mov.u32 %%r3, s; mad.lo.u32 %%r3, %%r0, %d, %%r3; st.shared.%s;", cases[i].stride,
                 cases[i].store);
        assert_int_equal(profile_of_one_warp(body)->traffic.bank_conflicts, cases[i].conflicts);
    }
}

TEST(loops_are_counted_apart)
{
    const sim_profile *p =
        profile_of_one_warp("mov.u32 %r3, 5; st.shared.u32 [%r2], 0;\n"
                            "again: ld.shared.u32 %r4, [%r2]; sub.u32 %r3, %r3, 1;"
                            "setp.ne.u32 %p0, %r3, 0; @%p0 bra again;");
    assert_int_equal(p->traffic.shared_requests, 6);
    assert_int_equal(p->loop_traffic.shared_requests, 5);
    assert_int_equal(p->site_count, 2);
    assert_int_equal(p->sites[1].line, 11);
    assert_string_equal(p->sites[1].mnemonic, "ld.shared.u32");
    /* The rig's ten, two more, the loop but for its last branch, and the return. */
    assert_int_equal(p->thread_instructions, 32 * (10 + 2 + 19 + 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_give_the_manuals_answers),
        cmocka_unit_test(approximations_reach_their_bounds_both_ways),
        cmocka_unit_test(bad_instructions_are_refused),
        cmocka_unit_test(versions_and_targets_are_checked),
        cmocka_unit_test(text_cut_off_anywhere_is_refused),
        cmocka_unit_test(sectors_are_counted),
        cmocka_unit_test(bank_conflicts_are_counted),
        cmocka_unit_test(loops_are_counted_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
