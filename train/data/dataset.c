#include "train/data/dataset.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "train/support.h"

enum { MOST_GUESSED_CHANNELS = 4 };

static bool is_kind(const char *path, mode_t kind)
{
    struct stat file;
    return stat(path, &file) == 0 && (file.st_mode & S_IFMT) == kind;
}

/* Finds such a file as train-images-idx3-ubyte.gz. Some unpackers leave a dot before "idx". */
static plait_status find_idx(char path[PATH_MAX], const char *folder, dataset_split split,
                             const char *content, int usual_rank)
{
    static const char *const endings[] = {"", ".gz"};
    const char *prefix = split == SPLIT_TRAIN ? "train" : "t10k";
    for (size_t ending = 0; ending < COUNT_OF(endings); ending++)
        for (const char *joint = "-."; *joint; joint++)
            for (int rank = usual_rank; rank <= 4; rank++) {
                char name[NAME_MAX];
                snprintf(name, sizeof name, "%s-%s%cidx%d-ubyte%s", prefix, content, *joint, rank,
                         endings[ending]);
                TRY(join_path(path, folder, name));
                if (is_kind(path, S_IFREG))
                    return PLAIT_OK;
            }
    return plait_fail(PLAIT_E_IO, "%s has no %s-%s-idx%d-ubyte, plain or .gz", folder, prefix,
                      content, usual_rank);
}

bool dataset_exists(const char *path, dataset_split split)
{
    char found[PATH_MAX];
    return find_idx(found, path, split, "images", 3) == PLAIT_OK;
}

static plait_status guess_layout(plait_shape shape, const char *path, image_layout *layout)
{
    const bool first = shape.dims[1] <= MOST_GUESSED_CHANNELS;
    const bool last = shape.dims[3] <= MOST_GUESSED_CHANNELS;
    if (first == last)
        return plait_fail(PLAIT_E_SHAPE,
                          "%s has images of %" PRId64 " x %" PRId64 " x %" PRId64
                          ": say where the channels are, with layout=nchw or layout=nhwc",
                          path, shape.dims[1], shape.dims[2], shape.dims[3]);
    *layout = first ? LAYOUT_NCHW : LAYOUT_NHWC;
    return PLAIT_OK;
}

static plait_status put_channels_first(byte_array *images, const char *path, image_layout layout)
{
    const plait_shape shape = images->shape;
    if (shape.rank == 3) {
        images->shape = PLAIT_SHAPE(shape.dims[0], 1, shape.dims[1], shape.dims[2]);
        return PLAIT_OK;
    }
    if (shape.rank != 4)
        return plait_fail(PLAIT_E_SHAPE,
                          "%s has rank %d, but images are N x H x W, N x C x H x W or "
                          "N x H x W x C",
                          path, shape.rank);
    if (layout == LAYOUT_AUTO)
        TRY(guess_layout(shape, path, &layout));
    return layout == LAYOUT_NHWC ? array_permute(images, PLAIT_AXES(0, 3, 1, 2)) : PLAIT_OK;
}

plait_status dataset_read_images(dataset *set, const char *path, dataset_split split,
                                 image_layout layout)
{
    *set = (dataset){0};
    char found[PATH_MAX];
    if (is_kind(path, S_IFDIR)) {
        TRY(find_idx(found, path, split, "images", 3));
        path = found;
    }
    TRY(array_read(path, &set->images));
    return put_channels_first(&set->images, path, layout);
}

plait_status dataset_read_labels(dataset *set, const char *path, dataset_split split)
{
    if (!is_kind(path, S_IFDIR))
        return plait_fail(PLAIT_E_ARGUMENT,
                          "%s has no labels: they come in a folder of IDX files, with a train "
                          "and a t10k part",
                          path);
    char found[PATH_MAX];
    TRY(find_idx(found, path, split, "labels", 1));
    TRY(array_read(found, &set->labels));
    const int64_t count = plait_shape_count(set->labels.shape);
    if (count != dataset_count(set))
        return plait_fail(PLAIT_E_LENGTH, "%s has %" PRId64 " labels for %" PRId64 " images", found,
                          count, dataset_count(set));
    return PLAIT_OK;
}

plait_status dataset_match(const dataset *train, const dataset *test, const char *path)
{
    const int64_t *a = train->images.shape.dims, *b = test->images.shape.dims;
    if (a[1] == b[1] && a[2] == b[2] && a[3] == b[3])
        return PLAIT_OK;
    return plait_fail(PLAIT_E_SHAPE,
                      "%s has training images of %" PRId64 " x %" PRId64 " x %" PRId64
                      ", but test images of %" PRId64 " x %" PRId64 " x %" PRId64,
                      path, a[1], a[2], a[3], b[1], b[2], b[3]);
}

void dataset_limit(dataset *set, int64_t most)
{
    if (most && most < dataset_count(set))
        set->images.shape.dims[0] = most;
}

void dataset_free(dataset *set)
{
    free(set->images.bytes);
    free(set->labels.bytes);
    *set = (dataset){0};
}

int64_t dataset_count(const dataset *set)
{
    return set->images.shape.dims[0];
}

int64_t dataset_classes(const dataset *set)
{
    int64_t classes = 0;
    for (int64_t i = 0; i < plait_shape_count(set->labels.shape); i++)
        if (set->labels.bytes[i] >= classes)
            classes = set->labels.bytes[i] + 1;
    return classes;
}

size_t dataset_image_bytes(const dataset *set)
{
    return (size_t)plait_shape_count(dataset_batch_shape(set, 1));
}

plait_shape dataset_batch_shape(const dataset *set, int64_t count)
{
    plait_shape shape = set->images.shape;
    shape.dims[0] = count;
    return shape;
}
