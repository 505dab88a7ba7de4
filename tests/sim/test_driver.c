/* The driver's rules, and the simulator's switches. */
#include "tests/sim/rig/rig.h"

#include <dlfcn.h>
#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define INVALID CUDA_ERROR_INVALID_VALUE

TEST(the_card_is_chosen_and_says_that_it_is_simulated)
{
    char name[64];
    int minor;
    start("ARCH=86");
    ok(cuDeviceGetName(name, sizeof name, 0));
    assert_string_equal(name, "simulated sm_86");
    ok(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    assert_int_equal(minor, 6);
    assert_cuda(cuDeviceGetName(name, sizeof name, 1), CUDA_ERROR_INVALID_DEVICE, "no device 1");
}

TEST(a_bad_switch_stops_the_driver)
{
    static const char *const switches[] = {"ARCH=91", "SEED=x", "DEVICES=9", "FAIL=cuInit",
                                           "FAIL=:0:2"};
    for (size_t i = 0; i < LENGTH(switches); i++) {
        restart("%s", switches[i]);
        assert_cuda(cuInit(0), CUDA_ERROR_UNKNOWN, strchr(switches[i], '=') + 1);
    }
}

TEST(it_can_be_a_stub_or_have_no_device)
{
    const char *text = "untouched";
    restart("STUB=1");
    assert_cuda(cuInit(0), CUDA_ERROR_STUB_LIBRARY, NULL);
    assert_cuda(cuGetErrorString(CUDA_ERROR_STUB_LIBRARY, &text), CUDA_ERROR_STUB_LIBRARY, NULL);
    assert_string_equal(text, "untouched");
    restart("DEVICES=0");
    assert_cuda(cuInit(0), CUDA_ERROR_NO_DEVICE, NULL);
    ok(cuGetErrorName(CUDA_ERROR_NO_DEVICE, &text));
    assert_string_equal(text, "CUDA_ERROR_NO_DEVICE");
}

TEST(an_unversioned_symbol_is_caught)
{
    CUresult (*bare)(CUdeviceptr *, size_t);
    CUdeviceptr address;
    start("ARCH=90");
    *(void **)&bare = dlsym(RTLD_DEFAULT, "cuMemAlloc");
    assert_cuda(bare(&address, 4), CUDA_ERROR_NOT_SUPPORTED, "cuMemAlloc: this unversioned symbol");
    assert_int_equal(plait_sim.totals().faults, 1);
    assert_non_null(dlsym(RTLD_DEFAULT, "cuGraphInstantiate"));
    assert_null(dlsym(RTLD_DEFAULT, "memory_find"));
}

TEST(a_symbol_newer_than_the_driver_is_caught)
{
    start("VERSION=12000");
    assert_cuda(cuCtxSynchronize_v2(NULL), CUDA_ERROR_NOT_FOUND, "version 12000 lacks");
}

TEST(a_name_means_what_it_meant_at_the_version_asked_for)
{
    void *found;
    int status;
    restart("VERSION=13000");
    ok(cuGetProcAddress_v2("cuCtxSynchronize", &found, 12000, 0, &status));
    assert_ptr_equal(found, dlsym(RTLD_DEFAULT, "cuCtxSynchronize"));
    ok(cuGetProcAddress_v2("cuCtxSynchronize", &found, 13000, 0, &status));
    assert_ptr_equal(found, dlsym(RTLD_DEFAULT, "cuCtxSynchronize_v2"));
    ok(cuGetProcAddress_v2("cuMemAlloc_v2", &found, 12000, 0, &status));
    assert_null(found);
    assert_int_equal(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

static void *synchronise(void *status)
{
    *(CUresult *)status = cuCtxSynchronize();
    return NULL;
}

TEST(calls_need_initialisation_and_this_threads_context)
{
    restart("ARCH=90");
    assert_cuda(cuCtxSynchronize(), CUDA_ERROR_NOT_INITIALIZED, "cuInit");
    CUcontext popped, context = enter_device(0);
    pthread_t thread;
    CUresult status;
    assert_int_equal(pthread_create(&thread, NULL, synchronise, &status), 0);
    pthread_join(thread, NULL);
    assert_cuda(status, CUDA_ERROR_INVALID_CONTEXT, "no current context");
    ok(cuCtxPopCurrent_v2(&popped));
    assert_ptr_equal(popped, context);
    assert_cuda(cuCtxSynchronize(), CUDA_ERROR_INVALID_CONTEXT, NULL);
}

TEST(the_last_release_destroys_the_primary_context)
{
    start("ARCH=90");
    CUcontext context = enter_device(0);
    const CUdeviceptr address = allocate(100);
    CUfunction f = kernel("");
    ok(cuDevicePrimaryCtxRelease_v2(0));
    assert_int_equal(plait_sim.totals().live_objects, 3);
    ok(cuDevicePrimaryCtxRelease_v2(0));
    assert_int_equal(plait_sim.totals().live_objects, 0);
    assert_cuda(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED, NULL);
    assert_ptr_equal(enter_device(0), context);
    assert_cuda(cuMemFree_v2(address), INVALID, "live allocation");
    assert_cuda(launch(f, 1, 1, NULL, 0, 0), CUDA_ERROR_INVALID_HANDLE, "FUNCTION");
}

TEST(a_fault_sticks_to_its_context)
{
    CUdeviceptr address;
    CUcontext other;
    start("ARCH=90");
    ok(launch(kernel("st.global.u32 [%rd0], 1;"), 1, 1, NULL, 0, 0));
    assert_cuda(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, NULL);
    assert_cuda(cuMemAlloc_v2(&address, 4), CUDA_ERROR_ILLEGAL_ADDRESS, "out of range");
    ok(cuCtxCreate_v2(&other, 0, 0));
    ok(cuMemAlloc_v2(&address, 4));
    ok(cuCtxDestroy_v2(other));
    assert_cuda(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS, NULL);
}

TEST(memory_is_limited_and_checked)
{
    CUdeviceptr address;
    size_t available, total;
    char bytes[1001] = "";
    start("MEMORY=1500");
    const CUdeviceptr buffer = allocate(1000);
    ok(cuMemGetInfo_v2(&available, &total));
    assert_int_equal(available, 500);
    assert_cuda(cuMemAlloc_v2(&address, 501), CUDA_ERROR_OUT_OF_MEMORY, NULL);
    assert_cuda(cuMemAlloc_v2(&address, 0), INVALID, "size is 0");
    assert_cuda(cuMemcpyHtoD_v2(buffer, bytes, 1001), INVALID, "out of range");
    assert_cuda(cuMemcpyHtoD_v2((uintptr_t)bytes, bytes + 8, 4), INVALID, "out of range");
    assert_cuda(cuMemsetD32_v2(buffer + 2, 0, 1), INVALID, "misaligned");
    assert_cuda(cuMemFree_v2(buffer + 256), INVALID, "not the start");
    assert_cuda(cuMemcpyDtoH_v2(bytes, buffer, 4), CUDA_ERROR_LAUNCH_FAILED, "unwritten memory");
}

TEST(pointers_are_recognised)
{
    unsigned type;
    void *pinned;
    start("ARCH=90");
    ok(cuMemHostAlloc(&pinned, 8, 0));
    ok(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, allocate(8) + 7));
    assert_int_equal(type, CU_MEMORYTYPE_DEVICE);
    ok(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)pinned));
    assert_int_equal(type, CU_MEMORYTYPE_HOST);
    assert_cuda(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (uintptr_t)&type),
                INVALID, NULL);
}

static CUresult launch_shaped(CUfunction f, unsigned grid_y, unsigned threads, unsigned shared)
{
    CUdeviceptr none = 0;
    return cuLaunchKernel(f, 1, grid_y, 1, threads, 1, 1, shared, NULL, (void *[]){&none, &none},
                          NULL);
}

TEST(launches_keep_to_the_cards_limits)
{
    start("ARCH=75");
    CUfunction f = kernel("");
    ok(launch_shaped(f, 65535, 1024, 47 << 10));
    assert_cuda(launch_shaped(f, 65536, 1, 0), INVALID, "a grid");
    assert_cuda(launch_shaped(f, 0, 1, 0), INVALID, "a grid");
    assert_cuda(launch_shaped(f, 1, 1025, 0), INVALID, "a block");
    assert_cuda(launch_shaped(f, 1, 1, (47 << 10) + 1), INVALID, "opting in");
    assert_cuda(cuFuncSetAttribute(f, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 64 << 10),
                INVALID, "64512");
    ok(cuFuncSetAttribute(f, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 63 << 10));
    ok(launch_shaped(f, 1, 1, 63 << 10));
}

TEST(a_module_has_variables_and_takes_packed_arguments)
{
    CUmodule module;
    CUfunction f;
    CUdeviceptr address;
    int values[2] = {0, 41};
    start("ARCH=75");
    ok(cuModuleLoadData(&module,
                        ".version 6.3 .target sm_75 .address_size 64 .global .u32 v[2] = {1, 2};"
                        ".entry k(.param .u8 a, .param .u32 b) .reqntid 1 { .reg .u32 r;"
                        "ld.param.u32 r, [b]; red.global.add.u32 [v+4], r; }"));
    ok(cuModuleGetFunction(&f, module, "k"));
    assert_cuda(cuModuleGetFunction(&f, module, "v"), CUDA_ERROR_NOT_FOUND, NULL);
    void *extra[] = {(void *)1, values, (void *)2, &(size_t){sizeof values}, NULL};
    assert_cuda(cuLaunchKernel(f, 1, 1, 1, 2, 1, 1, 0, NULL, NULL, extra), INVALID, "a block");
    ok(cuLaunchKernel(f, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, extra));
    ok(cuModuleGetGlobal_v2(&address, NULL, module, "v"));
    download(values, address, sizeof values);
    assert_memory_equal(values, ((int[]){1, 43}), sizeof values);
}

TEST(a_failed_load_fills_the_log)
{
    char log[24];
    CUmodule module;
    int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log}; // NOLINT(performance-no-int-to-ptr)
    start("ARCH=90");
    assert_cuda(cuModuleLoadDataEx(&module, "\nnonsense", 2, options, values),
                CUDA_ERROR_INVALID_PTX, NULL);
    assert_string_equal(log, "line 2: expected '.vers");
}

TEST(events_give_no_timings)
{
    CUevent timed, untimed;
    float milliseconds = 1;
    start("ARCH=90");
    ok(cuEventCreate(&timed, 0));
    ok(cuEventCreate(&untimed, CU_EVENT_DISABLE_TIMING));
    ok(launch(kernel(""), 1, 1, NULL, 0, 0));
    ok(cuEventRecord(timed, NULL));
    ok(cuEventRecord(untimed, NULL));
    assert_cuda(cuEventElapsedTime(&milliseconds, timed, timed), CUDA_ERROR_NOT_READY, NULL);
    ok(cuEventSynchronize(timed));
    assert_cuda(cuEventElapsedTime(&milliseconds, timed, untimed), CUDA_ERROR_INVALID_HANDLE, NULL);
    ok(cuEventElapsedTime(&milliseconds, timed, timed));
    assert_near(milliseconds, 0, 0);
    ok(cuEventDestroy_v2(timed));
    assert_cuda(cuEventQuery(timed), CUDA_ERROR_INVALID_HANDLE, NULL);
}

TEST(any_call_fails_on_request)
{
    CUdeviceptr address;
    void *pinned;
    start("FAIL=cuMemAlloc:2:2");
    ok(cuMemAlloc_v2(&address, 4));
    ok(cuMemAllocHost_v2(&pinned, 4));
    assert_cuda(cuMemAlloc_v2(&address, 4), CUDA_ERROR_OUT_OF_MEMORY, "failed on request");
    ok(cuMemAlloc_v2(&address, 4));
    plait_sim.fail_call(NULL, 2, CUDA_ERROR_UNKNOWN);
    ok(cuCtxSynchronize());
    assert_cuda(cuMemFreeHost(pinned), CUDA_ERROR_UNKNOWN, "cuMemFreeHost");
}

static json_int_t next_field(FILE *file, const char *key)
{
    json_t *line = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    const json_int_t value = json_integer_value(json_object_get(line, key));
    json_decref(line);
    return value;
}

static void the_report_is_json(void **folder)
{
    const file_path path = path_in(*folder, "report.jsonl");
    start("REPORT=%s", path.text);
    ok(launch(kernel("st.global.u32 [%rd2], 0;"), 1, 64, NULL, allocate(256), 0));
    ok(cuCtxSynchronize());
    restart("ARCH=90");
    FILE *file = fopen(path.text, "r");
    assert_non_null(file);
    assert_int_equal(next_field(file, "sectors"), 8);
    assert_int_equal(next_field(file, "kernel_launches"), 1);
    fclose(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_card_is_chosen_and_says_that_it_is_simulated),
        cmocka_unit_test(a_bad_switch_stops_the_driver),
        cmocka_unit_test(it_can_be_a_stub_or_have_no_device),
        cmocka_unit_test(an_unversioned_symbol_is_caught),
        cmocka_unit_test(a_symbol_newer_than_the_driver_is_caught),
        cmocka_unit_test(a_name_means_what_it_meant_at_the_version_asked_for),
        cmocka_unit_test(calls_need_initialisation_and_this_threads_context),
        cmocka_unit_test(the_last_release_destroys_the_primary_context),
        cmocka_unit_test(a_fault_sticks_to_its_context),
        cmocka_unit_test(memory_is_limited_and_checked),
        cmocka_unit_test(pointers_are_recognised),
        cmocka_unit_test(launches_keep_to_the_cards_limits),
        cmocka_unit_test(a_module_has_variables_and_takes_packed_arguments),
        cmocka_unit_test(a_failed_load_fills_the_log),
        cmocka_unit_test(events_give_no_timings),
        cmocka_unit_test(any_call_fails_on_request),
        folder_test(the_report_is_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
