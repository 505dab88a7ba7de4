/* Statuses, element types, shapes and option structs: what every other header builds on.
 * The rules for errors, ownership and threads are at the top of plait/plait.h. */
#ifndef PLAIT_BASE_H
#define PLAIT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define PLAIT_API extern "C" __attribute__((visibility("default")))
#else
#define PLAIT_API __attribute__((visibility("default")))
/* The option macros list the defaults first, and the caller's settings override them. */
#pragma GCC diagnostic ignored "-Woverride-init"
#endif

#define PLAIT_PRINTF(string, first) __attribute__((format(printf, string, first)))

#define PLAIT_VERSION "0.1.0"

/* The version of the library in use, which may be newer than PLAIT_VERSION. */
PLAIT_API const char *plait_version(void);

/* ---- Errors ---- */

typedef enum {
    PLAIT_OK,
    PLAIT_E_ARGUMENT,       /* a value outside its range, a null pointer, an unknown name */
    PLAIT_E_LENGTH,         /* a buffer is not as long as its tensor */
    PLAIT_E_SHAPE,          /* operands do not fit together */
    PLAIT_E_WEIGHT_SHAPE,   /* a stored tensor differs from its declaration */
    PLAIT_E_EMPTY,          /* no rows, pixels or tokens */
    PLAIT_E_PRECISION,      /* an element type that the operation lacks */
    PLAIT_E_LIMIT,          /* past a stated limit */
    PLAIT_E_NON_FINITE,     /* NaN or infinity */
    PLAIT_E_MEMORY,         /* too little host or device memory */
    PLAIT_E_IO,             /* a file could not be read or written */
    PLAIT_E_FORMAT,         /* a file is damaged or of another kind */
    PLAIT_E_NO_COMPILER,    /* no C compiler could be started, and no code is cached */
    PLAIT_E_COMPILE,        /* the compiler or the driver refused generated code */
    PLAIT_E_NO_TOOL,        /* a helper program, such as Graphviz, is missing or failed */
    PLAIT_E_NO_DEVICE,      /* no usable driver or GPU */
    PLAIT_E_DEVICE,         /* the GPU reported a fault */
    PLAIT_E_INTERNAL,       /* a broken invariant: a bug in Plait */
    PLAIT_E_BATCH,          /* too few samples for batch statistics or in-batch negatives */
    PLAIT_E_TEMPERATURE,    /* not positive and finite */
    PLAIT_E_MOMENTUM,       /* outside [0, 1] */
    PLAIT_E_CROP_COUNT,     /* too few views */
    PLAIT_E_FEATURE_DIM,    /* a feature width of 0 */
    PLAIT_E_PROJECTION_DIM, /* a head width of 0 */
    PLAIT_E_IMAGE_SIZE,     /* a side of 0, or a crop or kernel larger than the image */
    PLAIT_E_CLASSES,        /* no classes, or a label out of range */
    PLAIT_E_CANCELLED,      /* the progress hook said to stop */
    PLAIT_E_MASK_RATIO,     /* outside [0, 1), or it leaves no masked or no visible patch */
    PLAIT_E_LOSS_WEIGHT,    /* negative or infinite */
    PLAIT_E_QUEUE_CAPACITY, /* 0, or below the batch */
    PLAIT_E_QUEUE_EMPTY,    /* a loss reads a queue that has no keys */
    PLAIT_E_PROTOTYPES,     /* fewer than 2, or more clusters than samples */
    PLAIT_E_SINKHORN,       /* a sum is zero or not finite, or the rounds ran out */
    PLAIT_E_PATCH_SIZE,     /* 0, or it does not divide the side */
    PLAIT_E_EMBED_DIM,      /* 0, or no multiple of 4 with sincos positions */
    PLAIT_E_HEAD_COUNT,     /* no attention heads */
    PLAIT_E_HEAD_SPLIT,     /* the heads do not divide the width */
    PLAIT_E_ROW_STRIDE,     /* below the row's width */
    PLAIT_E_VERSION,        /* a file is in a format that this release does not read */
    PLAIT_E_GROUP,          /* ranks disagree, or cannot reach each other */
    PLAIT_E_BOX,            /* a box whose corners are not finite, or not in order */
} plait_status;

/* "SHAPE" for PLAIT_E_SHAPE, and so on. */
PLAIT_API const char *plait_status_name(plait_status status);

/* The cause of this thread's latest failure. It stays valid until the thread's next failure. */
PLAIT_API const char *plait_last_error(void);

/* Sets this thread's error message and returns `status`, for code that extends Plait.
 * plait_last_error() may be one of the arguments. */
PLAIT_API plait_status plait_fail(plait_status status, const char *format, ...) PLAIT_PRINTF(2, 3);

/* ---- Element types ---- */

typedef enum {
    PLAIT_F32,
    PLAIT_F64,
    PLAIT_I32,
    PLAIT_I64,
    PLAIT_U8,
    PLAIT_BOOL, /* one byte, 0 or 1 */
    /* The narrow types are for inputs, outputs and constants. They can be viewed, selected and
     * cast, but arithmetic, states and gradients need a cast to f32. */
    PLAIT_F16,
    PLAIT_BF16,
    PLAIT_TF32, /* four bytes: an f32 whose lowest 13 bits are 0 */
} plait_dtype;

/* Bytes an element, or 0 if `dtype` is none of the above. */
PLAIT_API size_t plait_dtype_size(plait_dtype dtype);
/* "f32" for PLAIT_F32, and so on. */
PLAIT_API const char *plait_dtype_name(plait_dtype dtype);

/* ---- Shapes ---- */

#define PLAIT_MAX_AXES 8
#define PLAIT_MAX_ELEMENTS (INT64_C(1) << 40)

/* Sizes, outermost first. Data that crosses the API is dense and row-major. */
typedef struct {
    int rank;
    int64_t dims[PLAIT_MAX_AXES];
} plait_shape;

/* A list of axes. Wherever an axis is named, -1 is the last, -2 the one before, and so on. */
typedef plait_shape plait_axes;

#define PLAIT_SHAPE(...)                                                                           \
    ((plait_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define PLAIT_SCALAR ((plait_shape){0, {0}})
#define PLAIT_AXES(...) PLAIT_SHAPE(__VA_ARGS__)
#define PLAIT_ALL_AXES ((plait_axes){-1, {0}})

/* The number of elements, or -1 if a size is negative or the product passes PLAIT_MAX_ELEMENTS. */
PLAIT_API int64_t plait_shape_count(plait_shape shape);

/* ---- Host memory ---- */

/* Where a graph or a store gets its host memory. The struct is copied; `context` must outlive all
 * that is made with it. The functions run on the thread that calls Plait, and never during a step.
 * NULL, or a zeroed allocator, means the C library's. */
typedef struct {
    void *context;
    /* NULL if there is none. `bytes` is not 0, and `alignment` is a power of two up to 4096. */
    void *(*allocate)(void *context, size_t bytes, size_t alignment);
    /* `memory` is not NULL, and `bytes` is what it was allocated with. */
    void (*release)(void *context, void *memory, size_t bytes);
} plait_allocator;

/* Zeroed memory or NULL, for code that extends Plait. An alignment of 0 suits any scalar. */
PLAIT_API void *plait_allocate(const plait_allocator *allocator, size_t bytes, size_t alignment);
PLAIT_API void plait_release(const plait_allocator *allocator, void *memory, size_t bytes);

/* ---- Structs ----
 *
 * A struct whose first field is `size` may grow in a later release, and is passed by pointer. A new
 * field lies past the struct's old sizeof, never in its tail padding, so `size` tells the library
 * which fields the caller has. plait_host_call, which the library makes, may grow likewise. Every
 * other struct is plain, and never changes.
 *
 * Options have a macro that fills in the size and the defaults and gives a pointer:
 * PLAIT_CONV(.stride = 2). NULL means the defaults. The pointer lasts to the end of the enclosing
 * block. For C++, see plait/base.hpp.
 *
 * For a struct that the library fills in, the caller sets the size, and only what fits is written:
 *
 *     plait_recipe recipe = {.size = sizeof recipe};
 *
 * Either way, a size of 0, or one from a later release than the library's, is ARGUMENT.
 */

#define PLAIT_OPTIONS(type, ...) (&(type){.size = sizeof(type), __VA_ARGS__})
/* A struct by value. */
#define PLAIT_VALUE(type, ...) ((type){__VA_ARGS__})

/* Copies the fields that the caller's struct has over `defaults`, a struct of the same type.
 * Fails with ARGUMENT if the size in `given` is not one that this library knows. */
PLAIT_API plait_status plait_read_options(void *defaults, const void *given);

#ifdef __cplusplus
#include "plait/base.hpp"
#endif

#endif
