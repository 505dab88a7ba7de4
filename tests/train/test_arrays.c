/* Data that is an array: IDX, .npy and CIFAR's batches. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/train/samples.h"
#include "train/support.h"

#define NPY(type, order, shape)                                                                    \
    "{'descr': '" type "', 'fortran_order': " order ", 'shape': " shape ", }"

static uint8_t counting[256];

static void assert_converted(file_path file, dataset_options options, plait_shape shape,
                             const uint8_t *bytes)
{
    dataset *set;
    assert_ok(dataset_open(file.text, &options, &set));
    const plait_shape found = dataset_batch_shape(set, dataset_count(set));
    assert_memory_equal(found.dims, shape.dims, 4 * sizeof *shape.dims);
    image_batch all = read_all(set);
    assert_memory_equal(all.pixels, bytes, plait_shape_count(shape));
    batch_free(&all);
    dataset_free(set);
}

static void assert_images(file_path file, image_layout layout, plait_shape shape,
                          const uint8_t *bytes)
{
    assert_converted(file, (dataset_options){.layout = layout}, shape, bytes);
}

static void assert_refused(file_path file, plait_status status, const char *words)
{
    dataset *set;
    assert_status(dataset_open(file.text, &(dataset_options){0}, &set), status, words);
    assert_contains(plait_last_error(), file.text);
}

static void every_container_gives_the_same_images(void **state)
{
    const char *header = NPY("|u1", "False", "(2, 3, 5)");
    const file_path files[] = {
        put_idx(*state, "plain", PLAIT_SHAPE(2, 3, 5), counting),
        put_idx(*state, "packed.gz", PLAIT_SHAPE(2, 3, 5), counting),
        put_idx(*state, "misnamed.npy", PLAIT_SHAPE(2, 1, 3, 5), counting),
        put_npy(*state, "a.npy", header, counting, 30),
        put_npy(*state, "a.npy.gz", header, counting, 30),
        put_npy(*state, "old.npy",
                "{\"shape\":(2L,3L,5L),\"fortran_order\":False,\"descr\":\"<u1\"}", counting, 30),
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_images(files[i], LAYOUT_AUTO, PLAIT_SHAPE(2, 1, 3, 5), counting);
}

static void axes_are_put_in_order(void **state)
{
    const uint8_t from_columns[] = {0, 4, 8, 2, 6, 10, 1, 5, 9, 3, 7, 11};
    assert_images(put_npy(*state, "f.npy", NPY("|u1", "True", "(2, 2, 3)"), counting, 12),
                  LAYOUT_AUTO, PLAIT_SHAPE(2, 1, 2, 3), from_columns);

    const uint8_t planes[] = {0, 2, 4, 6, 8, 1, 3, 5, 7, 9};
    assert_images(put_idx(*state, "last", PLAIT_SHAPE(1, 5, 1, 2), counting), LAYOUT_AUTO,
                  PLAIT_SHAPE(1, 2, 5, 1), planes);

    const file_path unclear = put_idx(*state, "unclear", PLAIT_SHAPE(1, 1, 5, 2), counting);
    assert_refused(unclear, PLAIT_E_SHAPE, "layout=nchw or layout=nhwc");
    assert_images(unclear, LAYOUT_NCHW, PLAIT_SHAPE(1, 1, 5, 2), counting);
    assert_images(unclear, LAYOUT_NHWC, PLAIT_SHAPE(1, 2, 1, 5), planes);
}

static void a_file_cut_anywhere_is_refused(void **state)
{
    const char *const names[] = {"idx", "idx.gz", "npy", "npy.gz"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i][0] == 'i')
            put_idx(*state, names[i], PLAIT_SHAPE(2, 3, 5), counting);
        else
            put_npy(*state, names[i], NPY("|u1", "False", "(2, 3, 5)"), counting, 30);
        size_t count;
        char *whole = get_file(*state, names[i], &count);
        for (size_t kept = 0; kept < count; kept++)
            assert_refused(put_bytes(*state, "cut", whole, kept), PLAIT_E_FORMAT, "cut off");
        free(whole);
    }
}

static void a_wrong_checksum_is_refused(void **state)
{
    put_idx(*state, "a.gz", PLAIT_SHAPE(2, 3, 5), counting);
    size_t count;
    char *bytes = get_file(*state, "a.gz", &count);
    bytes[count - 8] ^= 1;
    assert_refused(put_bytes(*state, "a.gz", bytes, count), PLAIT_E_FORMAT, "damaged");
    free(bytes);
}

static void bad_headers_are_named(void **state)
{
    static const struct {
        const char *header;
        plait_status status;
        const char *words;
    } cases[] = {
        {NPY("<c8", "False", "(1, 1, 3)"), PLAIT_E_PRECISION, "'<c8', not integers"},
        {NPY("|u1", "False", "(0, 2, 3)"), PLAIT_E_EMPTY, "empty"},
        {NPY("|u1", "False", "(4, 6)"), PLAIT_E_SHAPE, "rank 2"},
        {NPY("|u1", "False", "(1, 2, 3)"), PLAIT_E_FORMAT, "longer than its header says"},
        {NPY("|u1", "False", "(1000000, 1000, 1000)"), PLAIT_E_FORMAT, "cut off"},
        {NPY("|u1", "False", "(99999999999999999999, 2, 3)"), PLAIT_E_LIMIT, "2^40"},
        {NPY("|u1", "False", "(1, 1, 1, 1, 1, 1, 1, 1, 24)"), PLAIT_E_LIMIT, "axes"},
        {NPY("|u1", "False", "(-4, 2, 3)"), PLAIT_E_FORMAT, "damaged"},
        {"{'descr': '|u1', 'shape': (4, 2, 3)}", PLAIT_E_FORMAT, "damaged"},
        {"{'descr': '|u1", PLAIT_E_FORMAT, "damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(put_npy(*state, "a.npy", cases[i].header, counting, 24), cases[i].status,
                       cases[i].words);
    assert_refused(put_bytes(*state, "floats", "\0\0\x0D\1\0\0\0\1abcd", 12), PLAIT_E_PRECISION,
                   "0x0D");
    assert_refused(put_text(*state, "page", "<html>404</html>"), PLAIT_E_FORMAT, "neither");
    assert_refused(put_text(*state, "a.npz", "PK\3\4...."), PLAIT_E_FORMAT, "damaged");
    assert_refused(path_in(*state, "absent"), PLAIT_E_IO, "No such file");
    assert_refused(path_in(*state, "."), PLAIT_E_EMPTY, "holds no");
}

static void labels_must_match_the_images(void **state)
{
    dataset *set;
    const dataset_options test = {SPLIT_TEST, .labelled = true};
    put_idx(*state, "t10k-images.idx3-ubyte", PLAIT_SHAPE(4, 2, 2), counting);
    assert_status(dataset_open(*state, &test, &set), PLAIT_E_IO, "t10k-labels");
    put_idx(*state, "t10k-labels-idx1-ubyte.gz", PLAIT_SHAPE(3), counting);
    assert_status(dataset_open(*state, &test, &set), PLAIT_E_LENGTH, "3 labels for 4 images");
}

static void wider_elements_are_scaled(void **state)
{
    static const struct {
        const char *header, *bytes;
        size_t count;
    } cases[] = {
        {NPY("<u2", "False", "(1, 1, 3)"), "\0\0\0\x80\xFF\xFF", 6},
        {NPY(">u2", "False", "(1, 1, 3)"), "\0\0\x80\0\xFF\xFF", 6},
        {NPY(">i2", "False", "(1, 1, 3)"), "\0\0\0\x80\0\xFF", 6},
        {NPY("<f2", "False", "(1, 1, 3)"), "\0\0\0\x38\0\x3C", 6},                  /* 0 to 1 */
        {NPY(">f4", "False", "(1, 1, 3)"), "\xBF\x80\0\0\0\0\0\0\x3F\x80\0\0", 12}, /* -1 to 1 */
        {NPY(">f4", "False", "(1, 1, 3)"), "\0\0\0\0\x43\0\0\0\x43\x7F\0\0", 12},   /* 0 to 255 */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_images(
            put_npy(*state, "a.npy", cases[i].header, (uint8_t *)cases[i].bytes, cases[i].count),
            LAYOUT_AUTO, PLAIT_SHAPE(1, 1, 1, 3), (uint8_t[]){0, 128, 255});
}

static file_path put_floats(const char *folder, float a, float b, float c)
{
    const float values[] = {a, b, c};
    return put_npy(folder, "a.npy", NPY("<f4", "False", "(3, 1, 1)"), (const uint8_t *)values,
                   sizeof values);
}

static void floats_that_are_no_pixels_are_not_passed_off_as_such(void **state)
{
    assert_refused(put_floats(*state, -2.1F, 0, 2.6F), PLAIT_E_PRECISION, "without standardising");
    assert_images(put_floats(*state, 0.2F, NAN, 1.02F), LAYOUT_AUTO, PLAIT_SHAPE(2, 1, 1, 1),
                  (uint8_t[]){51, 255});
}

static void arrays_take_another_form(void **state)
{
    const uint8_t colours[] = {255, 0, 0, 0, 255, 0, 0, 0, 255, 9, 9, 9};
    const file_path file = put_idx(*state, "a", PLAIT_SHAPE(1, 2, 2, 3), colours);
    dataset_options o = {.layout = LAYOUT_NHWC, .form = {1, 0, 0, false}};
    assert_converted(file, o, PLAIT_SHAPE(1, 1, 2, 2), (uint8_t[]){76, 150, 29, 9});
    o.form = (image_form){0, 1, 1, false};
    assert_converted(file, o, PLAIT_SHAPE(1, 3, 1, 1), (uint8_t[]){66, 66, 66});
    o.form = (image_form){3, 1, 3, true};
    assert_converted(put_idx(*state, "grey", PLAIT_SHAPE(1, 1, 2), counting + 1), o,
                     PLAIT_SHAPE(1, 3, 1, 3), (uint8_t[]){1, 2, 0, 1, 2, 0, 1, 2, 0});

    dataset *set;
    o.form.channels = 5;
    assert_status(dataset_open(file.text, &o, &set), PLAIT_E_SHAPE, "5 channels cannot be made");
    o.form = (image_form){3, 60000, 60000, false};
    assert_status(dataset_open(file.text, &o, &set), PLAIT_E_LIMIT, "2^29");
}

static void labels_beside_an_array_may_have_many_classes(void **state)
{
    const int32_t labels[] = {999, -1, 300};
    put_npy(*state, "a.npy", NPY("|u1", "False", "(3, 1, 1)"), counting, 3);
    put_npy(*state, "a.labels.npy", NPY("<i4", "False", "(3,)"), (const uint8_t *)labels, 12);
    dataset *set = open_data(*state, "a.npy", (dataset_options){.labelled = true});
    assert_string_equal(contents_of(set), "0=999 2=300");
    assert_int_equal(dataset_classes(set), 1000);
    assert_int_equal(dataset_label(set, 1), 300);
    dataset_free(set);
}

static void an_archives_labels_are_numbers(void **state)
{
    put_npy(*state, "images.npy", NPY("|u1", "False", "(2, 1, 1)"), counting, 2);
    put_npy(*state, "label_names.npy", NPY("|S3", "False", "(2,)"), (const uint8_t *)"catdog", 6);
    put_npy(*state, "y.npy", NPY("|u1", "False", "(2,)"), counting + 4, 2);
    put_tar(*state, "both.npz", "label_names.npy images.npy y.npy");
    dataset *set = open_data(*state, "both.npz", (dataset_options){.labelled = true});
    assert_string_equal(contents_of(set), "0=4 1=5");
    dataset_free(set);

    const file_path text = put_tar(*state, "text.npz", "label_names.npy images.npy");
    assert_status(dataset_open(text.text, &(dataset_options){.labelled = true}, &set),
                  PLAIT_E_PRECISION, "label_names.npy: the elements are '|S3'");
    assert_images(text, LAYOUT_AUTO, PLAIT_SHAPE(2, 1, 1, 1), counting);
}

static void cifar_batches_are_joined(void **state)
{
    enum { RECORD = 3073 };
    uint8_t records[3][RECORD] = {{1, 10}, {0, 20}, {1, 30}};
    records[2][RECORD - 1] = 77;
    put_bytes(*state, "data_batch_1.bin", records, 2 * RECORD);
    put_bytes(*state, "data_batch_2.bin", records[2], RECORD);
    put_bytes(*state, "test_batch.bin", records[1], RECORD);
    put_text(*state, "batches.meta.txt", "plane\r\ncar\r\n\r\n");
    dataset *train, *test;
    assert_ok(dataset_open_pair(*state, &(dataset_options){0}, &train, &test));
    assert_string_equal(contents_of(train), "0=car 1=plane 2=car");
    assert_string_equal(contents_of(test), "0=plane");
    image_batch all = read_all(train);
    for (size_t i = 0; i < 3; i++)
        assert_memory_equal(all.pixels + i * (RECORD - 1), records[i] + 1, RECORD - 1);
    batch_free(&all);
    dataset_free(train);
    dataset_free(test);

    put_bytes(*state, "lone.bin", (uint8_t[RECORD + 1]){19, 99}, RECORD + 1);
    dataset *hundred = open_data(*state, "lone.bin", (dataset_options){0});
    assert_string_equal(contents_of(hundred), "0=99");
    dataset_free(hundred);
    cut_file(path_in(*state, "data_batch_2.bin"), RECORD - 1);
    assert_status(dataset_open(*state, &(dataset_options){0}, &train), PLAIT_E_FORMAT,
                  "data_batch_2.bin: the file is cut off");
}

/* The file is a hole but for its last pixel. */
static void an_array_larger_than_memory_is_streamed(void **state)
{
    const int64_t count = 100000, image = 1024 * 1024;
    const file_path file =
        put_npy(*state, "a.npy", NPY("|u1", "False", "(100000, 1024, 1024)"), counting, 0);
    cut_file(file, 128 + count * image - 1);
    FILE *end = fopen(file.text, "ab");
    assert_true(end && fputc(7, end) == 7 && fclose(end) == 0);

    dataset *set = open_data(*state, "a.npy", (dataset_options){0});
    image_batch last;
    assert_ok(batch_new(set, 1, &last));
    last.indices[last.count++] = count - 1;
    assert_ok(dataset_read(set, 0, &last));
    assert_int_equal(last.pixels[image - 1], 7);
    batch_free(&last);
    dataset_free(set);
}

int main(void)
{
    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    const struct CMUnitTest tests[] = {
        folder_test(every_container_gives_the_same_images),
        folder_test(axes_are_put_in_order),
        folder_test(a_file_cut_anywhere_is_refused),
        folder_test(a_wrong_checksum_is_refused),
        folder_test(bad_headers_are_named),
        folder_test(labels_must_match_the_images),
        folder_test(wider_elements_are_scaled),
        folder_test(floats_that_are_no_pixels_are_not_passed_off_as_such),
        folder_test(arrays_take_another_form),
        folder_test(labels_beside_an_array_may_have_many_classes),
        folder_test(an_archives_labels_are_numbers),
        folder_test(cifar_batches_are_joined),
        folder_test(an_array_larger_than_memory_is_streamed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
