#include "examples/detection/wardrobe.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { IDX_OF_BYTES = 0x800, MOST_ITEMS = 1 << 20, PATH_BYTES = 4096 };

/* Big-endian, and 0 past the end. */
static uint32_t next_word(gzFile file)
{
    uint8_t b[4];
    if (gzread(file, b, sizeof b) != sizeof b)
        return 0;
    return (uint32_t)b[0] << 24 | (uint32_t)b[1] << 16 | (uint32_t)b[2] << 8 | b[3];
}

/* Labels have rank 1, and images rank 3. */
static plait_status read_items(gzFile file, const char *path, uint32_t rank, uint8_t **items,
                               uint32_t *count)
{
    bool fits = next_word(file) == IDX_OF_BYTES + rank;
    uint32_t bytes = *count = next_word(file);
    for (uint32_t axis = 1; axis < rank; axis++, bytes *= GARMENT_SIDE)
        fits = fits && next_word(file) == GARMENT_SIDE;
    if (!fits || *count < 1 || *count > MOST_ITEMS)
        return plait_fail(PLAIT_E_FORMAT, "%s: expected an IDX file of 1 to %d %s", path,
                          MOST_ITEMS, rank == 1 ? "labels" : "images of 28 x 28");
    if (!(*items = malloc(bytes)))
        return plait_fail(PLAIT_E_MEMORY, "%s: out of memory", path);
    if (gzread(file, *items, bytes) != (int)bytes)
        return plait_fail(PLAIT_E_FORMAT, "%s: the file is cut off or damaged", path);
    return PLAIT_OK;
}

static plait_status read_idx(const char *folder, const char *part, uint32_t rank, uint8_t **items,
                             uint32_t *count)
{
    char path[PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/%s-%s-ubyte.gz", folder, part,
                   rank == 1 ? "labels-idx1" : "images-idx3");
    gzFile file = gzopen(path, "rb");
    if (!file)
        return plait_fail(PLAIT_E_IO, "%s: %s", path, strerror(errno));
    const plait_status status = read_items(file, path, rank, items, count);
    gzclose(file);
    return status;
}

plait_status wardrobe_read(const char *folder, const char *part, wardrobe *garments)
{
    *garments = (wardrobe){0};
    uint32_t labels = 0;
    plait_status status = read_idx(folder, part, 3, &garments->pixels, &garments->count);
    if (status || (status = read_idx(folder, part, 1, &garments->classes, &labels)))
        return status;
    if (labels != garments->count)
        return plait_fail(PLAIT_E_LENGTH, "%s: %s has %u images, but %u labels", folder, part,
                          garments->count, labels);
    for (uint32_t i = 0; i < labels; i++)
        if (garments->classes[i] >= CLASSES)
            return plait_fail(PLAIT_E_CLASSES, "%s: label %u of %s is %d, but must be below %d",
                              folder, i, part, garments->classes[i], CLASSES);
    return PLAIT_OK;
}

void wardrobe_free(wardrobe *garments)
{
    free(garments->pixels);
    free(garments->classes);
}
