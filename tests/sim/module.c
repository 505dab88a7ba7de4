/* Modules and their kernels. */
#include "tests/sim/program.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void release_function(object *o)
{
    function *f = (function *)o;
    for (size_t i = 0; i < f->code.count; i++)
        free(f->code.items[i].results);
    for (size_t i = 0; i < f->row_names.count; i++)
        free(f->row_names.items[i]);
    free(f->code.items);
    free(f->row_names.items);
    free(f->presets.items);
    free(f->parameters.regions.items);
    free(f->shared.regions.items);
    free(f->local.regions.items);
}

function *function_new(module *m, const char *name)
{
    function *f = object_new(FUNCTION, sizeof *f, release_function);
    f->profile = profile_new(name);
    f->shared_grain = f->dynamic_alignment = 16;
    f->max_threads = MAX_THREADS;
    PUSH(f->row_names, duplicate_text("_"));
    PUSH(m->functions, f);
    return f;
}

static void release_module(object *o)
{
    module *m = (module *)o;
    for (size_t i = 0; i < m->functions.count; i++)
        object_destroy(m->functions.items[i]);
    for (size_t i = 0; i < m->variables.count; i++) {
        free(m->variables.items[i].name);
        memory_free(m->variables.items[i].memory);
    }
    free(m->functions.items);
    free(m->variables.items);
}

static CUresult load(CUmodule *out, const char *text, char log[MESSAGE_BYTES])
{
    REQUIRE_POINTER(out && text);
    module *m = object_new(MODULE, sizeof *m, release_module);
    const CUresult error = module_parse(m, text, log);
    if (!error)
        return GIVE(out, m);
    object_destroy(m);
    return refuse(error, "%s", log);
}

CUresult cuModuleLoad(CUmodule *out, const char *path)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(path);
    FILE *file = fopen(path, "r");
    REQUIRE(file, CUDA_ERROR_FILE_NOT_FOUND, "cannot open %s", path);
    char *text = NULL, log[MESSAGE_BYTES];
    size_t size = 0;
    const CUresult error = load(out, getdelim(&text, &size, '\0', file) > 0 ? text : "", log);
    free(text);
    fclose(file);
    return error;
}

CUresult cuModuleLoadData(CUmodule *out, const void *text)
{
    ENTER(NEEDS_CONTEXT);
    char log[MESSAGE_BYTES];
    return load(out, text, log);
}

/* The option after a log's gives its size, and is set to the length written. */
static void give_log(const char *log, int which, unsigned count, const int *options, void **values)
{
    char *buffer = NULL;
    for (unsigned i = 0; i < count; i++)
        if (options[i] == which)
            buffer = values[i];
    for (unsigned i = 0; i < count; i++)
        if (options[i] == which + 1 && buffer && values[i]) {
            snprintf(buffer, (unsigned)(uintptr_t)values[i], "%s", log);
            values[i] = host_pointer(strlen(buffer));
        }
}

CUresult cuModuleLoadDataEx(CUmodule *out, const void *text, unsigned count, int *options,
                            void **values)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_POINTER(!count || (options && values));
    char log[MESSAGE_BYTES] = "";
    const CUresult error = load(out, text, log);
    give_log("", CU_JIT_INFO_LOG_BUFFER, count, options, values);
    give_log(log, CU_JIT_ERROR_LOG_BUFFER, count, options, values);
    return error;
}

CUresult cuModuleUnload(CUmodule m)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(m, MODULE);
    TRY(context_wait(m->object.owner));
    object_destroy(m);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *out, CUmodule m, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(m, MODULE);
    REQUIRE_POINTER(name);
    for (size_t i = 0; i < m->functions.count; i++)
        if (!strcmp(m->functions.items[i]->profile->name, name))
            return GIVE(out, m->functions.items[i]);
    return refuse(CUDA_ERROR_NOT_FOUND, "the module has no kernel %s", name);
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *bytes, CUmodule m, const char *name)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(m, MODULE);
    REQUIRE_POINTER(name);
    for (size_t i = 0; i < m->variables.count; i++) {
        const variable *v = &m->variables.items[i];
        if (strcmp(v->name, name) != 0)
            continue;
        if (address)
            *address = v->memory->address;
        if (bytes)
            *bytes = v->memory->size;
        return CUDA_SUCCESS;
    }
    return refuse(CUDA_ERROR_NOT_FOUND, "the module has no variable %s", name);
}

CUresult cuFuncGetAttribute(int *value, int attribute, CUfunction f)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(f, FUNCTION);
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        return GIVE(value, (int)f->max_threads);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
        return GIVE(value, (int)f->shared.declared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
        return GIVE(value, (int)f->local.declared_bytes);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
        return GIVE(value, (int)f->max_dynamic_shared);
    default:
        return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d is not simulated", attribute);
    }
}

CUresult cuFuncSetAttribute(CUfunction f, int attribute, int value)
{
    ENTER(NEEDS_CONTEXT);
    REQUIRE_HANDLE(f, FUNCTION);
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
        return CUDA_SUCCESS;
    const int room = driver.card->shared_bytes - (int)f->shared.declared_bytes;
    REQUIRE_VALUE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                  "attribute %d cannot be set", attribute);
    REQUIRE_VALUE(value >= 0 && value <= room,
                  "the card has %d bytes of shared memory left, not %d", room, value);
    f->max_dynamic_shared = (uint32_t)value;
    return CUDA_SUCCESS;
}
