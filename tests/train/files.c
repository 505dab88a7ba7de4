#include "tests/train/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "train/random.h"

static file_path put_parts(const char *folder, const char *name, const void *head,
                           size_t head_bytes, const void *body, size_t body_bytes)
{
    const file_path path = path_in(folder, name);
    gzFile file = gzopen(path.text, strstr(name, ".gz") ? "wb" : "wbT");
    assert_non_null(file);
    assert_int_equal(gzfwrite(head, 1, head_bytes, file), head_bytes);
    assert_int_equal(gzfwrite(body, 1, body_bytes, file), body_bytes);
    assert_int_equal(gzclose(file), Z_OK);
    return path;
}

file_path put_bytes(const char *folder, const char *name, const void *bytes, size_t count)
{
    const file_path path = path_in(folder, name);
    FILE *file = fopen(path.text, "wb");
    if (!file || fwrite(bytes, 1, count, file) != count || fclose(file) != 0)
        fail_with("cannot write %s", path.text);
    return path;
}

file_path put_text(const char *folder, const char *name, const char *text)
{
    return put_bytes(folder, name, text, strlen(text));
}

file_path put_idx(const char *folder, const char *name, plait_shape shape, const uint8_t *bytes)
{
    uint8_t head[4 + 4 * PLAIT_MAX_AXES] = {0, 0, 0x08, (uint8_t)shape.rank};
    for (int i = 0; i < 4 * shape.rank; i++)
        head[4 + i] = (uint8_t)(shape.dims[i / 4] >> 8 * (3 - i % 4));
    return put_parts(folder, name, head, 4 + 4 * (size_t)shape.rank, bytes,
                     (size_t)plait_shape_count(shape));
}

file_path put_npy(const char *folder, const char *name, const char *header, const uint8_t *bytes,
                  size_t count)
{
    enum { HEAD_BYTES = 128, TEXT_BYTES = HEAD_BYTES - 10 };
    char head[HEAD_BYTES + 1] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, TEXT_BYTES, 0};
    assert_true(strlen(header) < TEXT_BYTES);
    snprintf(head + 10, TEXT_BYTES + 1, "%-*.*s\n", TEXT_BYTES - 1, TEXT_BYTES - 1, header);
    return put_parts(folder, name, head, HEAD_BYTES, bytes, count);
}

char *get_file(const char *folder, const char *name, size_t *count)
{
    const file_path path = path_in(folder, name);
    struct stat status;
    FILE *file = fopen(path.text, "rb");
    if (!file || fstat(fileno(file), &status) != 0)
        fail_with("cannot read %s", path.text);
    const size_t size = (size_t)status.st_size;
    char *bytes = checked_calloc(size + 1, 1);
    assert_int_equal(fread(bytes, 1, size, file), size);
    fclose(file);
    if (count)
        *count = size;
    return bytes;
}

void move_file(const char *folder, const char *name, const char *new_name)
{
    assert_int_equal(rename(path_in(folder, name).text, path_in(folder, new_name).text), 0);
}

bool file_exists(const char *folder, const char *name)
{
    struct stat status;
    return stat(path_in(folder, name).text, &status) == 0;
}

bool same_file(const char *folder, const char *other_folder, const char *name)
{
    size_t count, other_count;
    char *bytes = get_file(folder, name, &count);
    char *other = get_file(other_folder, name, &other_count);
    const bool same = count == other_count && memcmp(bytes, other, count) == 0;
    free(bytes);
    free(other);
    return same;
}

static void put_toy_split(const char *folder, const char *images_name, const char *labels_name,
                          int count)
{
    enum { HALF = TOY_SIDE / 2 };
    uint8_t images[TOY_TRAIN][TOY_SIDE][TOY_SIDE], labels[TOY_TRAIN];
    uint64_t state = (uint64_t)count;
    for (int i = 0; i < count; i++) {
        labels[i] = (uint8_t)(random_next(&state) % 4);
        for (int y = 0; y < TOY_SIDE; y++)
            for (int x = 0; x < TOY_SIDE; x++) {
                const bool bright = y / HALF * 2 + x / HALF == labels[i];
                images[i][y][x] = (uint8_t)(random_next(&state) % 64 + (bright ? 160 : 0));
            }
    }
    put_idx(folder, images_name, PLAIT_SHAPE(count, TOY_SIDE, TOY_SIDE), (uint8_t *)images);
    put_idx(folder, labels_name, PLAIT_SHAPE(count), labels);
}

void put_toy_set(const char *folder)
{
    put_toy_split(folder, "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", TOY_TRAIN);
    put_toy_split(folder, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", TOY_TEST);
}
