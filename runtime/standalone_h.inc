/* One training step, written by Plait. Build $.c with gcc or clang, at -O2, and link libm.
 *
 * Inputs, outputs, states and working memory all lie in one arena, which the caller supplies:
 *
 *     void *arena = aligned_alloc($_ALIGNMENT, $_ARENA_BYTES);
 *     $_init(arena, seed);
 *     for (...) {
 *         memcpy($_find(arena, "images"), batch, sizeof batch);
 *         $_run(arena);
 *         printf("%f\n", *(double *)$_find(arena, "loss"));  // as $_tensors types it
 *     }
 *
 * Nothing else is written, so each thread may have an arena of its own. To save a run or to load
 * weights, copy the tensors that are states.
 */
#ifndef $_H
#define $_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

@
typedef enum { $_INPUT, $_OUTPUT, $_STATE } $_role;

/* Dense and row-major. */
typedef struct {
    const char *name;
    $_role role;
    const char *dtype; /* "f32", "f64", "i32", "i64", "u8" or "bool" */
    int rank;
    int64_t dims[8];
    size_t offset, bytes; /* in the arena */
} $_tensor;

/* Ends with one whose name is NULL. */
extern const $_tensor $_tensors[];

/* Gives every state its first value. False, with nothing done, if the arena is null or misaligned,
 * or if this processor lacks the instructions that the step was written for. With -DPORTABLE it
 * uses only those that the compiler's flags allow, and may round differently. */
bool $_init(void *arena, uint64_t seed);
/* The first tensor of that name, or NULL. */
void *$_find(void *arena, const char *name);
/* One step, on an arena that $_init accepted. Outputs last until the next. */
void $_run(void *arena);

#ifdef __cplusplus
}
#endif

#endif
