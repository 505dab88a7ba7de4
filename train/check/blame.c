/* Only outputs and states can be read. So a kernel is blamed if it writes a wrong one from nothing
 * that is known to be wrong, and shares the blame with the kernels behind the temporaries that it
 * reads. A temporary is cleared if some other reader got everything right from it. */
#include "train/check/blame.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CULPRITS = 3, MOST_DESCRIBED = 5 };

/* What is known of a buffer. */
enum {
    SOUND = 1 << 0,    /* right, or cleared */
    TAINTED = 1 << 1,  /* computed from something wrong */
    QUESTION = 1 << 2, /* on the way to the wrong result in hand */
};

/* A kernel, or one of the maps that share a launch. */
typedef struct {
    json_int_t kernel;
    const json_t *json, *reads, *writes;
    const char *complaint; /* if it is a culprit: the first to write something wrong */
    bool suspect;          /* for the culprit in hand */
    bool accused;          /* printed as a suspect */
} call;

typedef struct {
    const json_t *buffers, *wrong;
    unsigned char *marks; /* for each buffer */
    call *calls;
    size_t call_count;
} inquiry;

static const char *string_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static json_int_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static size_t id_at(const json_t *ids, size_t position)
{
    return (size_t)json_integer_value(json_array_get(ids, position));
}

/* ---- Buffers ---- */

static bool is_temporary(const inquiry *q, size_t buffer)
{
    return strcmp(string_at(json_array_get(q->buffers, buffer), "kind"), "temporary") == 0;
}

/* How the buffer is wrong, or NULL. */
static const char *complaint(const inquiry *q, size_t buffer)
{
    return is_temporary(q, buffer)
               ? NULL
               : string_at(q->wrong, string_at(json_array_get(q->buffers, buffer), "name"));
}

static const char *first_complaint(const inquiry *q, const json_t *ids)
{
    const char *found = NULL;
    for (size_t i = 0; !found && i < json_array_size(ids); i++)
        found = complaint(q, id_at(ids, i));
    return found;
}

static size_t count_marked(const inquiry *q, const json_t *ids, unsigned mark)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(ids); i++)
        count += (q->marks[id_at(ids, i)] & mark) != 0;
    return count;
}

static void mark_doubtful(const inquiry *q, const json_t *ids, unsigned mark, bool only_temporaries)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const size_t buffer = id_at(ids, i);
        if (!(q->marks[buffer] & SOUND) && (!only_temporaries || is_temporary(q, buffer)))
            q->marks[buffer] |= mark;
    }
}

static void mark_sound(const inquiry *q)
{
    for (size_t buffer = 0; buffer < json_array_size(q->buffers); buffer++)
        q->marks[buffer] = is_temporary(q, buffer) || complaint(q, buffer) ? 0 : SOUND;
    for (const call *c = q->calls + q->call_count; c-- > q->calls;)
        if (count_marked(q, c->writes, SOUND) == json_array_size(c->writes))
            mark_doubtful(q, c->reads, SOUND, true);
}

/* ---- Calls ---- */

static void mark_culprits(const inquiry *q)
{
    for (call *c = q->calls; c < q->calls + q->call_count; c++) {
        const bool misled = count_marked(q, c->reads, TAINTED) > 0;
        c->complaint = misled ? NULL : first_complaint(q, c->writes);
        if (misled || c->complaint)
            mark_doubtful(q, c->writes, TAINTED, false);
    }
}

/* Gives their number, or 0 if one of them has been accused, which explains this culprit too. */
static size_t mark_suspects(const inquiry *q, call *culprit)
{
    for (size_t buffer = 0; buffer < json_array_size(q->buffers); buffer++)
        q->marks[buffer] &= ~QUESTION;
    size_t count = 0;
    for (call *c = culprit + 1; c-- > q->calls;) {
        c->suspect = c == culprit || count_marked(q, c->writes, QUESTION);
        if (!c->suspect)
            continue;
        if (c->accused)
            return 0;
        mark_doubtful(q, c->reads, QUESTION, true);
        count++;
    }
    return count;
}

/* The unexplained one with the fewest suspects, or NULL. */
static call *clearest_culprit(const inquiry *q)
{
    call *best = NULL;
    size_t fewest = SIZE_MAX;
    for (call *c = q->calls; c < q->calls + q->call_count; c++) {
        const size_t count = c->complaint ? mark_suspects(q, c) : 0;
        if (count && count < fewest) {
            best = c;
            fewest = count;
        }
    }
    return best;
}

/* ---- The verdict ---- */

static void describe(const char *lead, const call *c)
{
    printf("      %s k%" JSON_INTEGER_FORMAT " %s, code %" JSON_INTEGER_FORMAT "\n", lead,
           c->kernel, string_at(c->json, "skeleton"), integer_at(c->json, "code"));
    const json_t *groups = json_object_get(c->json, "nodes");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        const json_t *group = json_array_get(groups, i);
        const char *scope = string_at(group, "scope"), *separator = ":";
        printf("           %s%s", *scope ? scope : "(root)",
               json_is_true(json_object_get(group, "backward")) ? " (backward)" : "");
        json_t *operations = json_object_get(group, "operations");
        for (void *at = json_object_iter(operations); at;
             at = json_object_iter_next(operations, at), separator = ",")
            printf("%s %s", separator, json_object_iter_key(at));
        putchar('\n');
    }
}

/* Continues a line that lists each kernel once. `last` starts as -1. */
static void mention(const char *lead, const call *c, json_int_t *last)
{
    if (c->kernel != *last)
        printf("%s k%" JSON_INTEGER_FORMAT, *last < 0 ? lead : "", c->kernel);
    *last = c->kernel;
}

/* The culprit, and then the other suspects, the nearest first. */
static void accuse(const inquiry *q, call *culprit)
{
    printf("    %s\n", culprit->complaint);
    json_int_t last = -1;
    int count = 0;
    for (call *c = culprit + 1; c-- > q->calls;) {
        if (!c->suspect)
            continue;
        c->accused = true;
        if (count++ < MOST_DESCRIBED)
            describe(c == culprit ? "in" : "or", c);
        else
            mention("      or", c, &last);
    }
    if (last >= 0)
        putchar('\n');
}

static void print_culprits(const inquiry *q)
{
    call *c = clearest_culprit(q);
    if (!c)
        printf("    %s\n      and no kernel should write it\n",
               json_string_value(json_object_iter_value(json_object_iter((json_t *)q->wrong))));
    for (int count = 0; c && count < MOST_CULPRITS; count++, c = clearest_culprit(q)) {
        mark_suspects(q, c);
        accuse(q, c);
    }
    json_int_t last = -1;
    for (c = q->calls; c < q->calls + q->call_count; c++)
        if (c->complaint && mark_suspects(q, c))
            mention("    also in", c, &last);
    if (last >= 0)
        putchar('\n');
}

/* Gives their number, and lists them if there is room. */
static size_t list_calls(const json_t *kernels, call *calls)
{
    size_t count = 0;
    for (size_t k = 0; k < json_array_size(kernels); k++) {
        const json_t *kernel = json_array_get(kernels, k), *own = json_object_get(kernel, "calls");
        for (size_t i = 0; calls && i < json_array_size(own); i++) {
            const json_t *c = json_array_get(own, i);
            calls[count + i] = (call){.kernel = integer_at(kernel, "id"),
                                      .json = c,
                                      .reads = json_object_get(c, "reads"),
                                      .writes = json_object_get(c, "writes")};
        }
        count += json_array_size(own);
    }
    return count;
}

plait_status blame_print(const json_t *dump, const json_t *wrong)
{
    const json_t *kernels = json_object_get(dump, "kernels");
    inquiry q = {.buffers = json_object_get(dump, "buffers"), .wrong = wrong};
    q.marks = calloc(json_array_size(q.buffers) + 1, sizeof *q.marks);
    q.calls = calloc(list_calls(kernels, NULL) + 1, sizeof *q.calls);
    const bool room = q.marks && q.calls;
    if (room) {
        q.call_count = list_calls(kernels, q.calls);
        mark_sound(&q);
        mark_culprits(&q);
        print_culprits(&q);
    }
    free(q.marks);
    free(q.calls);
    return room ? PLAIT_OK : plait_fail(PLAIT_E_MEMORY, "no memory to trace the wrong results");
}
