/* The functions of plait/base.h. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "graph/arena.h"

enum { MESSAGE_BYTES = 4096 };

static _Thread_local char last_error[MESSAGE_BYTES];

static const char *const status_names[] = {
    [PLAIT_OK] = "OK",
#define STATUS(name) [PLAIT_E_##name] = #name
    STATUS(ARGUMENT),       STATUS(LENGTH),      STATUS(SHAPE),          STATUS(WEIGHT_SHAPE),
    STATUS(EMPTY),          STATUS(PRECISION),   STATUS(LIMIT),          STATUS(NON_FINITE),
    STATUS(MEMORY),         STATUS(IO),          STATUS(FORMAT),         STATUS(NO_COMPILER),
    STATUS(COMPILE),        STATUS(NO_TOOL),     STATUS(NO_DEVICE),      STATUS(DEVICE),
    STATUS(INTERNAL),       STATUS(BATCH),       STATUS(TEMPERATURE),    STATUS(MOMENTUM),
    STATUS(CROP_COUNT),     STATUS(FEATURE_DIM), STATUS(PROJECTION_DIM), STATUS(IMAGE_SIZE),
    STATUS(CLASSES),        STATUS(CANCELLED),   STATUS(MASK_RATIO),     STATUS(LOSS_WEIGHT),
    STATUS(QUEUE_CAPACITY), STATUS(QUEUE_EMPTY), STATUS(PROTOTYPES),     STATUS(SINKHORN),
    STATUS(PATCH_SIZE),     STATUS(EMBED_DIM),   STATUS(HEAD_COUNT),     STATUS(HEAD_SPLIT),
    STATUS(ROW_STRIDE),     STATUS(VERSION),     STATUS(GROUP),          STATUS(BOX),
#undef STATUS
};

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [PLAIT_F32] = {"f32", 4}, [PLAIT_F64] = {"f64", 8},   [PLAIT_I32] = {"i32", 4},
    [PLAIT_I64] = {"i64", 8}, [PLAIT_U8] = {"u8", 1},     [PLAIT_BOOL] = {"bool", 1},
    [PLAIT_F16] = {"f16", 2}, [PLAIT_BF16] = {"bf16", 2}, [PLAIT_TF32] = {"tf32", 4},
};

const char *plait_version(void)
{
    return PLAIT_VERSION;
}

const char *plait_status_name(plait_status status)
{
    return (size_t)status < COUNT_OF(status_names) ? status_names[status] : "UNKNOWN";
}

const char *plait_last_error(void)
{
    return last_error;
}

plait_status plait_fail(plait_status status, const char *format, ...)
{
    char message[MESSAGE_BYTES]; /* apart, since the old message may be an argument */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
    return status;
}

size_t plait_dtype_size(plait_dtype dtype)
{
    return (size_t)dtype < COUNT_OF(dtypes) ? dtypes[dtype].size : 0;
}

const char *plait_dtype_name(plait_dtype dtype)
{
    return (size_t)dtype < COUNT_OF(dtypes) ? dtypes[dtype].name : "unknown";
}

int64_t plait_shape_count(plait_shape shape)
{
    if (shape.rank < 0 || shape.rank > PLAIT_MAX_AXES)
        return -1;
    int64_t count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] < 0 || __builtin_mul_overflow(count, shape.dims[axis], &count) ||
            count > PLAIT_MAX_ELEMENTS)
            return -1;
    return count;
}

plait_status plait_read_options(void *defaults, const void *given)
{
    if (!defaults)
        return plait_fail(PLAIT_E_ARGUMENT, "options: no defaults to read into");
    if (!given)
        return PLAIT_OK;
    const size_t known = *(const size_t *)defaults, size = *(const size_t *)given;
    if (size < sizeof size || size > known)
        return plait_fail(PLAIT_E_ARGUMENT,
                          "options: size is %zu, but this library's struct has %zu bytes; "
                          "make options with their PLAIT_ macro",
                          size, known);
    memmove((size_t *)defaults + 1, (const size_t *)given + 1, size - sizeof size);
    return PLAIT_OK;
}
