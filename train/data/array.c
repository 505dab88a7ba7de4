#include "train/data/array.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "train/data/npy.h"
#include "train/support.h"

enum {
    MAGIC_BYTES = 4,
    IDX_UNSIGNED_BYTE = 0x08,
    IDX_LAST_TYPE = 0x0E,
    NPY_LONGEST_HEADER = 4096,
    DEFLATE_BEST_RATIO = 1032,
};

typedef struct {
    const char *path;
    gzFile file; /* zlib passes a plain file through */
    int64_t size_on_disk;
} source;

/* Says why a read came up short. */
static plait_status fail_reading(const source *in)
{
    int code;
    gzerror(in->file, &code);
    if (code == Z_ERRNO)
        return fail_on_file("read", in->path);
    if (code == Z_MEM_ERROR)
        return plait_fail(PLAIT_E_MEMORY, "out of memory while reading %s", in->path);
    return plait_fail(PLAIT_E_FORMAT, "%s is %s", in->path,
                      code == Z_DATA_ERROR ? "damaged: it does not decompress" : "cut off");
}

static plait_status read_exactly(const source *in, void *data, size_t bytes)
{
    return gzfread(data, 1, bytes, in->file) == bytes ? PLAIT_OK : fail_reading(in);
}

/* Reading to the end is also what makes zlib verify the checksum. */
static plait_status expect_end(const source *in)
{
    int code;
    const bool more = gzgetc(in->file) != -1;
    if (more)
        return plait_fail(PLAIT_E_FORMAT, "%s is longer than its header says", in->path);
    gzerror(in->file, &code);
    return code == Z_OK ? PLAIT_OK : fail_reading(in);
}

static plait_status read_idx_header(const source *in, int type, int rank, array_header *header)
{
    if (type != IDX_UNSIGNED_BYTE)
        return plait_fail(PLAIT_E_PRECISION, "%s holds IDX type 0x%02X, not unsigned bytes (0x08)",
                          in->path, (unsigned)type);
    if (rank > PLAIT_MAX_RANK)
        return plait_fail(PLAIT_E_LIMIT, "%s has over %d axes", in->path, PLAIT_MAX_RANK);
    header->shape.rank = rank;
    for (int axis = 0; axis < rank; axis++) {
        uint8_t b[4];
        TRY(read_exactly(in, b, sizeof b));
        header->shape.dims[axis] = (int64_t)b[0] << 24 | b[1] << 16 | b[2] << 8 | b[3];
    }
    return PLAIT_OK;
}

static plait_status read_npy_header(const source *in, array_header *header)
{
    uint8_t rest[4], b[4] = {0}; /* "PY" and the version; the length of the text */
    TRY(read_exactly(in, rest, sizeof rest));
    const int version = rest[2];
    if (memcmp(rest, "PY", 2) != 0 || version < 1 || version > 3)
        return plait_fail(PLAIT_E_FORMAT, "%s is not a .npy file of version 1, 2 or 3", in->path);
    TRY(read_exactly(in, b, version == 1 ? 2 : 4));
    const size_t length = (size_t)b[3] << 24 | (size_t)b[2] << 16 | (size_t)b[1] << 8 | b[0];
    if (length > NPY_LONGEST_HEADER)
        return plait_fail(PLAIT_E_LIMIT, "%s has a header of over %d bytes", in->path,
                          NPY_LONGEST_HEADER);
    char text[NPY_LONGEST_HEADER + 1];
    TRY(read_exactly(in, text, length));
    text[length] = '\0';
    const plait_status status = npy_parse_header(text, header);
    return status == PLAIT_OK ? status : plait_fail(status, "%s: %s", in->path, plait_last_error());
}

static plait_status read_header(const source *in, array_header *header)
{
    uint8_t magic[MAGIC_BYTES];
    TRY(read_exactly(in, magic, sizeof magic));
    if (memcmp(magic, "\x93NUM", sizeof magic) == 0)
        return read_npy_header(in, header);
    if (!magic[0] && !magic[1] && magic[2] >= IDX_UNSIGNED_BYTE && magic[2] <= IDX_LAST_TYPE)
        return read_idx_header(in, magic[2], magic[3], header);
    const bool zip = memcmp(magic, "PK\3\4", sizeof magic) == 0;
    return plait_fail(PLAIT_E_FORMAT, "%s is neither an IDX nor a .npy file%s", in->path,
                      zip ? ": it is a zip or .npz archive, so unpack it" : "");
}

/* A header is only a claim, so it is held against the file and the machine before any allocation.
 */
static plait_status check_size(const source *in, int64_t bytes)
{
    if (bytes < 0)
        return plait_fail(PLAIT_E_LIMIT, "%s claims more than 2^40 elements", in->path);
    if (bytes == 0)
        return plait_fail(PLAIT_E_EMPTY, "%s holds an empty array", in->path);
    const bool fits = gzdirect(in->file) ? bytes <= in->size_on_disk - gztell(in->file)
                                         : bytes / DEFLATE_BEST_RATIO <= in->size_on_disk;
    if (!fits)
        return plait_fail(PLAIT_E_FORMAT,
                          "%s is cut off: its header promises %" PRId64
                          " bytes of data, and the whole file has %" PRId64,
                          in->path, bytes, in->size_on_disk);
    if (bytes / sysconf(_SC_PAGESIZE) > sysconf(_SC_PHYS_PAGES))
        return plait_fail(PLAIT_E_MEMORY, "%s holds %" PRId64 " MiB, more than this machine has",
                          in->path, bytes >> 20);
    return PLAIT_OK;
}

/* A column-major array is the row-major one with its axes reversed. */
static plait_status make_row_major(byte_array *array)
{
    const plait_shape shape = array->shape;
    plait_axes reversed = {.rank = shape.rank};
    for (int axis = 0; axis < shape.rank; axis++) {
        reversed.dims[axis] = shape.rank - 1 - axis;
        array->shape.dims[axis] = shape.dims[reversed.dims[axis]];
    }
    return array_permute(array, reversed);
}

static plait_status read_array(const source *in, byte_array *array)
{
    array_header header = {0};
    TRY(read_header(in, &header));
    const int64_t bytes = plait_shape_count(header.shape);
    TRY(check_size(in, bytes));
    *array = (byte_array){header.shape, malloc((size_t)bytes)};
    if (!array->bytes)
        return plait_fail(PLAIT_E_MEMORY, "no room for the %" PRId64 " bytes of %s", bytes,
                          in->path);
    TRY(read_exactly(in, array->bytes, (size_t)bytes));
    TRY(expect_end(in));
    return header.column_major ? make_row_major(array) : PLAIT_OK;
}

plait_status array_read(const char *path, byte_array *array)
{
    *array = (byte_array){0};
    struct stat file;
    if (stat(path, &file) != 0)
        return fail_on_file("read", path);
    if (!S_ISREG(file.st_mode))
        return plait_fail(PLAIT_E_IO, "%s is not a regular file", path);
    const source in = {path, gzopen(path, "rbe"), file.st_size};
    if (!in.file)
        return fail_on_file("read", path);
    const plait_status status = read_array(&in, array);
    gzclose(in.file);
    if (status != PLAIT_OK) {
        free(array->bytes);
        *array = (byte_array){0};
    }
    return status;
}

plait_status array_permute(byte_array *array, plait_axes order)
{
    int64_t strides[PLAIT_MAX_RANK], count = 1;
    for (int axis = order.rank - 1; axis >= 0; axis--) {
        strides[axis] = count;
        count *= array->shape.dims[axis];
    }
    byte_array moved = {{.rank = order.rank}, malloc((size_t)count)};
    if (!moved.bytes)
        return plait_fail(PLAIT_E_MEMORY, "no room to reorder %" PRId64 " bytes", count);
    for (int axis = 0; axis < order.rank; axis++)
        moved.shape.dims[axis] = array->shape.dims[order.dims[axis]];

    /* `index` counts through the result like an odometer, and `from` follows it in the source. */
    int64_t index[PLAIT_MAX_RANK] = {0}, from = 0;
    for (int64_t to = 0; to < count; to++) {
        moved.bytes[to] = array->bytes[from];
        for (int axis = order.rank - 1; axis >= 0; axis--) {
            const int64_t stride = strides[order.dims[axis]];
            from += stride;
            if (++index[axis] < moved.shape.dims[axis])
                break;
            from -= index[axis] * stride;
            index[axis] = 0;
        }
    }
    free(array->bytes);
    *array = moved;
    return PLAIT_OK;
}
