#include "tests/train/samples.h"

#include <archive.h>
#include <archive_entry.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "train/support.h"

static file_path new_path(const char *folder, const char *name)
{
    file_path path = path_in(folder, name), parent = path;
    *strrchr(parent.text, '/') = '\0';
    assert_ok(make_folder(parent.text));
    return path;
}

file_path put_numbered(const char *folder, const char *name, int height, int width, int number)
{
    uint8_t *pixels = checked_calloc((size_t)height * width, 3), *at = pixels;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++, at += 3)
            memcpy(at, (uint8_t[]){(uint8_t)number, (uint8_t)y, (uint8_t)x}, 3);
    const file_path path = new_path(folder, name);
    png_image png = {
        .version = PNG_IMAGE_VERSION, .width = width, .height = height, .format = PNG_FORMAT_RGB};
    assert_true(png_image_write_to_file(&png, path.text, 0, pixels, 0, NULL));
    free(pixels);
    return path;
}

void cut_file(file_path file, int64_t bytes)
{
    assert_int_equal(truncate(file.text, bytes), 0);
}

static void add_member(struct archive *tar, const char *folder, const char *name)
{
    size_t count;
    char *bytes = get_file(folder, name, &count);
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, (int64_t)count);
    assert_int_equal(archive_write_header(tar, entry), ARCHIVE_OK);
    assert_int_equal(archive_write_data(tar, bytes, count), count);
    archive_entry_free(entry);
    free(bytes);
}

file_path put_tar(const char *folder, const char *name, const char *members)
{
    const file_path path = new_path(folder, name);
    struct archive *tar = archive_write_new();
    (strstr(name, ".npz") ? archive_write_set_format_zip : archive_write_set_format_ustar)(tar);
    if (strstr(name, ".gz"))
        archive_write_add_filter_gzip(tar);
    assert_int_equal(archive_write_open_filename(tar, path.text), ARCHIVE_OK);
    char *names = strdup(members);
    for (const char *member = strtok(names, " "); member; member = strtok(NULL, " "))
        add_member(tar, folder, member);
    free(names);
    assert_int_equal(archive_write_free(tar), ARCHIVE_OK);
    return path;
}

dataset *open_data(const char *folder, const char *name, dataset_options options)
{
    dataset *set;
    assert_ok(dataset_open(path_in(folder, name).text, &options, &set));
    return set;
}

const char *contents_of(const dataset *set)
{
    static char text[1024];
    FILE *out = fmemopen(text, sizeof text, "w");
    for (int64_t i = 0; i < dataset_count(set); i++) {
        char name[PATH_MAX];
        fprintf(out, "%s%s", i ? " " : "", dataset_name(set, i, name));
        if (dataset_label(set, i) != NO_LABEL)
            fprintf(out, "=%s", dataset_class_name(set, dataset_label(set, i)));
    }
    fclose(out);
    return text;
}

image_batch read_all(const dataset *set)
{
    image_batch all;
    assert_ok(batch_new(set, dataset_count(set), &all));
    for (; all.count < all.room; all.count++)
        all.indices[all.count] = all.count;
    assert_ok(dataset_read(set, 0, &all));
    return all;
}
