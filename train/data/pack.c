#include "train/data/pack.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "train/data/header.h"
#include "train/data/loader.h"
#include "train/data/picture.h"
#include "train/quote.h"
#include "train/staged.h"
#include "train/support.h"

enum { BATCH_BYTES = 16 << 20, MOST_BATCH = 256 };

typedef struct {
    dataset *set;
    loader *batches;
    buffer row;
    staged_file images, labels, names, captions;
} packer;

static plait_status write_batch(packer *p, const image_batch *b)
{
    const image_form f = dataset_form(p->set);
    TRY(buffer_reserve(&p->row, b->image_bytes));
    const image row = {p->row.bytes, (int)f.height, (int)f.width, (int)f.channels,
                       (size_t)(f.width * f.channels)};
    for (size_t i = 0; i < (size_t)b->count; i++) {
        picture_copy(picture_of_image(row), picture_of_planes(b->pixels + i * b->image_bytes, f));
        fwrite(row.pixels, 1, b->image_bytes, p->images.file);
    }
    return staged_check(&p->images);
}

/* The header is written again at the end, when it is known how many images could be read. */
static plait_status write_images(packer *p)
{
    const image_form f = dataset_form(p->set);
    const int64_t fitting = BATCH_BYTES / (f.channels * f.height * f.width) + 1;
    plait_shape shape = PLAIT_SHAPE(0, f.height, f.width, f.channels);
    TRY(loader_open_ordered(p->set, fitting < MOST_BATCH ? fitting : MOST_BATCH, &p->batches));
    header_write_npy(p->images.file, "|u1", shape);
    for (int64_t step = 0; step < loader_epoch_steps(p->batches); step++) {
        const image_batch *b;
        TRY(loader_fetch(p->batches, step, &b));
        TRY(write_batch(p, b));
        shape.dims[0] += b->count;
    }
    if (fseek(p->images.file, 0, SEEK_SET) != 0)
        return fail_on_file("write", p->images.path);
    header_write_npy(p->images.file, "|u1", shape);
    return dataset_drop_damaged(p->set, NULL, 0);
}

static void write_labels_and_names(const packer *p)
{
    header_write_npy(p->labels.file, "<i4", PLAIT_SHAPE(dataset_count(p->set)));
    fputs("name,label\n", p->names.file);
    for (int64_t i = 0; i < dataset_count(p->set); i++) {
        char name[PATH_MAX];
        const int32_t label = dataset_label(p->set, i);
        fwrite(&label, sizeof label, 1, p->labels.file);
        quote_csv(p->names.file, dataset_name(p->set, i, name));
        fputc(',', p->names.file);
        quote_csv(p->names.file, label == NO_LABEL ? "" : dataset_class_name(p->set, label));
        fputc('\n', p->names.file);
    }
}

/* False if there are none. */
static bool write_captions(const packer *p)
{
    bool any = false;
    for (int64_t i = 0; i < dataset_count(p->set); i++) {
        const caption_list list = dataset_captions(p->set, i);
        for (int64_t c = 0; c < list.count; c++)
            fprintf(p->captions.file, "%s%s", c ? "\t" : "", caption_at(list, c));
        fputc('\n', p->captions.file);
        any |= list.count > 0;
    }
    return any;
}

/* One that is not wanted may be there still, from the array that was replaced. */
static plait_status commit_or_remove(staged_file *file, bool wanted)
{
    if (wanted)
        return staged_commit(file);
    unlink(file->path);
    return PLAIT_OK;
}

static plait_status open_file(staged_file *file, const char *path, const char *ending,
                              const char *data)
{
    char side[PATH_MAX];
    TRY(ending ? dataset_side_file(side, path, ending) : join_path(side, "", path));
    if (is_same_file(side, data))
        return plait_fail(PLAIT_E_ARGUMENT, "writing %s would replace the data", side);
    return staged_open(file, side);
}

static plait_status pack(packer *p, const char *path)
{
    const char *data = dataset_path(p->set);
    TRY(open_file(&p->images, path, NULL, data));
    TRY(open_file(&p->labels, path, DATASET_LABELS, data));
    TRY(open_file(&p->names, path, ".names.csv", data));
    TRY(open_file(&p->captions, path, DATASET_CAPTIONS, data));
    TRY(write_images(p));
    write_labels_and_names(p);
    const bool captioned = write_captions(p);
    TRY(staged_sync(&p->captions));
    TRY(staged_sync(&p->labels));
    TRY(staged_sync(&p->names));
    TRY(staged_commit(&p->images));
    TRY(staged_commit(&p->names));
    TRY(commit_or_remove(&p->captions, captioned));
    return commit_or_remove(&p->labels, dataset_classes(p->set));
}

plait_status pack_write(dataset *set, const char *path)
{
    packer p = {.set = set};
    const plait_status status = pack(&p, path);
    loader_close(p.batches);
    free(p.row.bytes);
    staged_close(&p.images);
    staged_close(&p.labels);
    staged_close(&p.names);
    staged_close(&p.captions);
    return status;
}
