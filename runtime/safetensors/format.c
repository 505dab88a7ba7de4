#include "runtime/safetensors/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/crc.h"

const char *const stored_type_names[PLAIT_BF16 + 1] = {
    [PLAIT_F32] = "F32", [PLAIT_F64] = "F64",   [PLAIT_I32] = "I32", [PLAIT_I64] = "I64",
    [PLAIT_U8] = "U8",   [PLAIT_BOOL] = "BOOL", [PLAIT_F16] = "F16", [PLAIT_BF16] = "BF16",
};

plait_status no_memory_for(const char *path)
{
    return plait_fail(PLAIT_E_MEMORY, "%s: out of host memory", path);
}

json_t *merge_metadata(json_t *old, json_t *overrides)
{
    json_t *merged = json_object();
    if (!json_object_update(merged, old) && !json_object_update(merged, overrides))
        return merged;
    json_decref(merged);
    return NULL;
}

/* ---- The checksum ---- */

struct checksum {
    crc_table table;
    uint32_t sum;
    char text[9];
};

checksum *checksum_new(arena *memory)
{
    checksum *c = ARENA_NEW(memory, checksum, 1);
    crc_prepare(&c->table);
    return c;
}

static uint32_t extend_by_string(const checksum *c, uint32_t crc, const char *string)
{
    return crc_extend(&c->table, crc, string, strlen(string) + 1);
}

void checksum_add(checksum *c, const char *name, plait_dtype dtype, plait_shape shape,
                  file_piece content)
{
    uint32_t crc = extend_by_string(c, extend_by_string(c, 0, name), stored_type_names[dtype]);
    crc = crc_extend(&c->table, crc, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
    c->sum += crc_extend(&c->table, crc, content.data, content.bytes);
}

const char *checksum_finish(checksum *c, json_t *metadata)
{
    const char *key;
    json_t *item;
    json_object_foreach (metadata, key, item)
        if (strcmp(key, CHECKSUM_KEY) != 0)
            c->sum += extend_by_string(c, extend_by_string(c, 0, key), json_string_value(item));
    (void)snprintf(c->text, sizeof c->text, "%08" PRIx32, c->sum);
    return c->text;
}
