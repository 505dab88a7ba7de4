#include "runtime/library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "graph/table.h"
#include "runtime/cache.h"
#include "runtime/host.h"
#include "runtime/process.h"

enum {
    UNIT_BYTES = 4 << 10, /* less text than this is not worth another process */
    MOST_UNITS = 16,
};

typedef struct {
    const library_source *source;
    const char *compiler; /* its path, or NULL */
    const char *cache;    /* the folder, or NULL */
    cache_key key;
    library *result;
} build;

/* ---- The compiler ---- */

/* NULL after a NO_COMPILER error. */
static const char *find_compiler(arena *memory)
{
    static const char *const usual[] = {"cc", "gcc", "clang"};
    const char *chosen = secure_getenv("PLAIT_CC"), *path = NULL;
    if (chosen && *chosen) {
        if (!(path = process_find(memory, chosen)))
            plait_fail(PLAIT_E_NO_COMPILER,
                       "no C compiler: PLAIT_CC is \"%s\", which is not a program", chosen);
        return path;
    }
    for (size_t i = 0; i < COUNT_OF(usual) && !path; i++)
        path = process_find(memory, usual[i]);
    if (!path)
        plait_fail(PLAIT_E_NO_COMPILER, "no C compiler: install gcc or clang, or set PLAIT_CC");
    return path;
}

static uint64_t hash_string(uint64_t seed, const char *string)
{
    return hash_bytes(seed, string, strlen(string));
}

/* Its file stands for its version, which it would take a process to ask for. */
static uint64_t compiler_key(const char *path)
{
    struct stat about;
    if (!path || stat(path, &about))
        return 0;
    const int64_t identity[] = {about.st_size, about.st_mtim.tv_sec, about.st_mtim.tv_nsec};
    return hash_bytes(hash_string(0, path), identity, sizeof identity) | 1;
}

/* How the parts are dealt into units is left out, so any number of cores finds the same file. */
static uint64_t content_key(uint64_t seed, const library_source *source)
{
    uint64_t hash = hash_string(seed, source->prelude);
    for (const char *const *flag = source->flags; *flag; flag++)
        hash = hash_string(hash, *flag);
    for (uint32_t i = 0; i < source->part_count; i++)
        hash = hash_string(hash, source->parts[i]);
    return hash;
}

/* ---- Compiling ---- */

static int longest_first(const void *left, const void *right)
{
    const file_piece *a = left, *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Deals the parts into a unit for each core, each next part going to the shortest so far. */
static int deal_units(arena *memory, const library_source *source, text units[static MOST_UNITS])
{
    file_piece *parts = ARENA_NEW(memory, file_piece, source->part_count);
    int64_t bytes = 0;
    for (uint32_t i = 0; i < source->part_count; bytes += (int64_t)parts[i++].bytes)
        parts[i] = (file_piece){source->parts[i], strlen(source->parts[i])};
    qsort(parts, source->part_count, sizeof *parts, longest_first);

    const int64_t useful = max64(min64(source->part_count, bytes / UNIT_BYTES), 1);
    const int count = (int)min64(useful, min64(host_cores(), MOST_UNITS));
    for (int i = 0; i < count; i++) {
        units[i] = (text){.memory = memory};
        text_put(&units[i], source->prelude);
    }
    for (uint32_t i = 0; i < source->part_count; i++) {
        text *shortest = units;
        for (text *unit = units; unit < units + count; unit++)
            shortest = unit->length < shortest->length ? unit : shortest;
        text_append(shortest, parts[i].data, parts[i].bytes);
    }
    return count;
}

/* The compiler, the source's flags, and then `words`, which ends with NULL. */
static command compiler_command(arena *memory, const build *b, const char *const *words)
{
    ARRAY(const char *) all = {0};
    ARRAY_PUSH(memory, all, b->compiler);
    for (const char *const *flag = b->source->flags; *flag; flag++)
        ARRAY_PUSH(memory, all, *flag);
    do
        ARRAY_PUSH(memory, all, *words);
    while (*words++);
    return all.at;
}

static plait_status still_wanted(const void *hooks)
{
    return hooks_reach(hooks, STAGE_GENERATED);
}

static plait_status run_compiler(arena *memory, const build *b, const char *folder,
                                 const command *commands, int count)
{
    const plait_hooks *hooks = b->source->hooks;
    const process_watch watch = {still_wanted, hooks};
    return process_run(memory, folder, commands, count, hooks && hooks->progress ? &watch : NULL,
                       PLAIT_E_NO_COMPILER, PLAIT_E_COMPILE);
}

static plait_status compile(arena *memory, const build *b, const char *folder, const char *output)
{
    text units[MOST_UNITS];
    command commands[MOST_UNITS];
    const char *link[MOST_UNITS + 5] = {"-shared", "-o", output}, **objects = link + 3;
    const int count = deal_units(memory, b->source, units);
    plait_status status = PLAIT_OK;
    for (int i = 0; i < count && !status; i++) {
        const char *path = arena_printf(memory, "%s/unit%d.c", folder, i);
        objects[i] = arena_printf(memory, "%s/unit%d.o", folder, i);
        commands[i] = compiler_command(
            memory, b, (const char *[]){"-fPIC", "-pipe", "-c", path, "-o", objects[i], NULL});
        status = file_write_text(path, text_string(&units[i]));
    }
    if (status || (status = run_compiler(memory, b, folder, commands, count)))
        return status;
    objects[count] = "-lm"; /* for builtins that the instruction set lacks */
    commands[0] = compiler_command(memory, b, link);
    return run_compiler(memory, b, folder, commands, 1);
}

/* ---- Loading ---- */

static bool open_library(library *result, const char *path)
{
    return path && (result->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL));
}

static void warn_uncached(arena *memory, library *result)
{
    result->warning = arena_printf(memory, "generated code is not cached: %s", plait_last_error());
}

static plait_status compile_and_open(arena *memory, const char *folder, void *context)
{
    const build *b = context;
    const char *fresh = arena_printf(memory, "%s/kernels.so", folder), *cached = NULL;
    file_piece file;
    const plait_status status = compile(memory, b, folder, fresh);
    if (status)
        return status;
    if (file_read(memory, fresh, &file))
        return plait_fail(PLAIT_E_COMPILE, "%s made no library: %s", b->compiler,
                          plait_last_error());
    if (b->cache && cache_add(memory, b->cache, b->key, file, &cached)) {
        warn_uncached(memory, b->result);
        cached = NULL;
    }
    /* Either folder may be on a file system that forbids running code. */
    if (open_library(b->result, cached) || open_library(b->result, fresh))
        return PLAIT_OK;
    return plait_fail(PLAIT_E_COMPILE, "cannot load the compiled code: %s", dlerror());
}

plait_status library_load(arena *memory, const library_source *source, library *result)
{
    *result = (library){0};
    build b = {.source = source, .result = result};
    if (cache_open(memory, &b.cache))
        warn_uncached(memory, result);
    b.compiler = find_compiler(memory);
    const char *complaint = b.compiler ? NULL : arena_string(memory, plait_last_error());
    b.key = (cache_key){{content_key(1, source), content_key(2, source)}, compiler_key(b.compiler)};

    if (b.cache && open_library(result, cache_find(memory, b.cache, b.key))) {
        hooks_log(source->hooks, PLAIT_LOG_INFO, "found the code in the cache, %s", b.cache);
        return PLAIT_OK;
    }
    if (!b.compiler)
        return plait_fail(PLAIT_E_NO_COMPILER, "%s", complaint);
    hooks_log(source->hooks, PLAIT_LOG_INFO, "compiling the code with %s", b.compiler);
    return folder_borrow(memory, compile_and_open, &b);
}
