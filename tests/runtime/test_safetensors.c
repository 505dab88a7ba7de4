/* Saving and loading the store. */
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"
#include "tests/support/rng.h"

/* A tensor of every type, with odd names and shapes. */
static plait_store *varied_store(uint64_t seed)
{
    static const char *const names[] = {"a.weight", "\"quoted\\\"", "größe", "new\nline", "z", "0"};
    const plait_shape shapes[] = {PLAIT_SHAPE(2, 3), PLAIT_SCALAR,   PLAIT_SHAPE(1, 1, 5),
                                  PLAIT_SHAPE(0, 4), PLAIT_SHAPE(3), PLAIT_SHAPE(2)};
    plait_store *store = new_store(seed);
    rng r = {seed};
    for (plait_dtype dtype = PLAIT_F32; dtype <= PLAIT_BOOL; dtype++) {
        const uint64_t bits[] = {rng_bits(&r), rng_bits(&r), rng_bits(&r)};
        const size_t bytes = (size_t)plait_shape_count(shapes[dtype]) * plait_dtype_size(dtype);
        assert_ok(plait_store_write(store, names[dtype], dtype, shapes[dtype], bits, bytes));
    }
    assert_ok(plait_store_set_metadata(store, "note", seed == 1 ? "one\t\"1\"" : "another"));
    return store;
}

static contents saved(plait_store *store, const char *path)
{
    assert_ok(plait_store_save(store, path));
    return read_whole(path);
}

static void assert_file_holds(const char *path, contents expected)
{
    const contents actual = read_whole(path);
    assert_int_equal(actual.bytes, expected.bytes);
    assert_memory_equal(actual.data, expected.data, expected.bytes);
    free(actual.data);
}

/* The data is the bytes 1, 2, 3 and so on. Single quotes in the header stand for double ones. */
static void write_by_hand(const char *path, const char *header, size_t data_bytes)
{
    char file[512];
    uint64_t length = strlen(header);
    memcpy(file, &length, sizeof length);
    char *at = file + sizeof length;
    for (; *header; header++)
        *at++ = *header == '\'' ? '"' : *header;
    for (size_t i = 1; i <= data_bytes; i++)
        *at++ = (char)i;
    write_whole(path, file, (size_t)(at - file));
}

SANDBOXED(a_store_comes_back_as_it_was_saved)
{
    const file_path path = path_in(*state, "a b.safetensors");
    plait_store *original = varied_store(1), *empty = new_store(2), *full = varied_store(3);
    const contents file = saved(original, path.text);
    assert_ok(plait_store_load(empty, path.text));
    assert_ok(plait_store_load(full, path.text));
    assert_stores_equal(empty, original);
    assert_stores_equal(full, original);
    assert_string_equal(plait_store_metadata(full, "note"), "one\t\"1\"");

    /* Its tensors were added in another order, which the file does not show. */
    assert_ok(plait_store_save(empty, path.text));
    assert_file_holds(path.text, file);
    assert_int_equal(count_files(*state, NULL), 1);
    free(file.data);
    plait_store_free(full);
    plait_store_free(empty);
    plait_store_free(original);
}

/* The checksum was computed with zlib. */
SANDBOXED(the_layout_is_the_formats)
{
    static const char expected[] =
        "\xb0\0\0\0\0\0\0\0"
        "{\"__metadata__\":{\"plait.crc32\":\"f0f7f79d\",\"plait.format\":\"1\"},"
        "\"a\":{\"data_offsets\":[8,11],\"dtype\":\"U8\",\"shape\":[1,3]},"
        "\"seed\":{\"data_offsets\":[0,8],\"dtype\":\"I64\",\"shape\":[]}}    "
        "\5\0\0\0\0\0\0\0"
        "xyz";
    const file_path path = path_in(*state, "file");
    plait_store *store = new_store(5);
    assert_ok(plait_store_write(store, "a", PLAIT_U8, PLAIT_SHAPE(1, 3), "xyz", 3));
    assert_ok(plait_store_save(store, path.text));
    assert_file_holds(path.text, (contents){(char *)expected, sizeof expected - 1});
    plait_store_free(store);
}

SANDBOXED(another_writers_file_is_read)
{
    const file_path path = path_in(*state, "file");
    write_by_hand(path.text,
                  "{ 'late': {'shape': [1], 'dtype': 'I32', 'data_offsets': [3, 7]},\r\n"
                  "  '\\u00e9': {'dtype': 'U8', 'shape': [3], 'data_offsets': [0, 3]},\r\n"
                  "  '__metadata__': {'format': 'pt'} }  ",
                  7);
    plait_store *store = new_store(0);
    assert_ok(plait_store_load(store, path.text));
    char bytes[4];
    assert_ok(plait_store_read(store, "late", bytes, 4));
    assert_memory_equal(bytes, "\4\5\6\7", 4);
    assert_ok(plait_store_read(store, "é", bytes, 3));
    assert_memory_equal(bytes, "\1\2\3", 3);
    assert_string_equal(plait_store_metadata(store, "format"), "pt");
    plait_store_free(store);
}

SANDBOXED(halves_are_widened_exactly)
{
    static const char file[] =
        "\x76\0\0\0\0\0\0\0"
        "{\"h\":{\"dtype\":\"F16\",\"shape\":[6],\"data_offsets\":[0,12]},"
        "\"b\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[12,16]}}       "
        "\x00\x3c\xff\xfb\x01\x00\x00\x04\x00\x80\x00\x7c"
        "\xc0\x3f\x01\x80";
    const float halves[] = {1, -65504, 0x1p-24F, 0x1p-14F, -0.0F, INFINITY};
    const float brains[] = {1.5F, -0x1p-133F};
    const file_path path = path_in(*state, "file");
    write_whole(path.text, file, sizeof file - 1);
    plait_store *store = new_store(0);
    assert_ok(plait_store_load(store, path.text));
    float read[6];
    assert_ok(plait_store_read(store, "h", read, sizeof halves));
    assert_memory_equal(read, halves, sizeof halves);
    assert_ok(plait_store_read(store, "b", read, sizeof brains));
    assert_memory_equal(read, brains, sizeof brains);
    plait_store_free(store);
}

SANDBOXED(a_part_is_saved_without_its_prefix_and_merged_whole_or_not_at_all)
{
    const file_path path = path_in(*state, "file");
    plait_store *whole = varied_store(1), *before = varied_store(1), *part = new_store(7);
    assert_status(plait_store_save_part(whole, "b.", path.text), PLAIT_E_ARGUMENT, "no tensor");
    assert_status(plait_store_save_part(whole, "z", path.text), PLAIT_E_ARGUMENT, "no usable name");
    assert_ok(plait_store_save_part(whole, "a.", path.text));
    assert_ok(plait_store_load(part, path.text));
    assert_int_equal(plait_store_count(part), 2);
    assert_string_equal(plait_store_name(part, 1), "weight");

    assert_ok(plait_store_write(part, "z", PLAIT_U8, PLAIT_SCALAR, "x", 1));
    assert_status(plait_store_update(whole, part), PLAIT_E_WEIGHT_SHAPE, "z");
    assert_stores_equal(whole, before);
    plait_store *merged = new_store(1);
    assert_ok(plait_store_update(merged, before));
    assert_stores_equal(merged, before);
    plait_store_free(merged);
    plait_store_free(part);
    plait_store_free(before);
    plait_store_free(whole);
}

static void assert_load_fails(const char *path, plait_status status, const char *words)
{
    plait_store *store = varied_store(1), *before = varied_store(1);
    assert_status(plait_store_load(store, path), status, words);
    assert_contains(plait_last_error(), path);
    assert_stores_equal(store, before);
    assert_string_equal(plait_store_metadata(store, "note"), "one\t\"1\"");
    plait_store_free(before);
    plait_store_free(store);
}

#define TENSOR(name, dtype, shape, offsets)                                                        \
    "'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"

SANDBOXED(a_bad_header_is_named_and_changes_nothing)
{
    static const struct {
        const char *header;
        size_t data_bytes;
        plait_status status;
        const char *words;
    } cases[] = {
        {"", 0, PLAIT_E_FORMAT, "not JSON"},
        {"{'a':", 0, PLAIT_E_FORMAT, "not JSON"},
        {"[]", 0, PLAIT_E_FORMAT, "not an object"},
        {"{'a':1}", 0, PLAIT_E_FORMAT, "a needs a dtype"},
        {"{'__metadata__':[]}", 0, PLAIT_E_FORMAT, "metadata"},
        {"{'__metadata__':{'n':1}}", 0, PLAIT_E_FORMAT, "not a string"},
        {"{'__metadata__':{'plait.format':'2'}}", 0, PLAIT_E_VERSION, "format 2"},
        {"{'__metadata__':{'plait.crc32':'0'}}", 0, PLAIT_E_FORMAT, "checksum"},
        {"{'__metadata__':{'note':'new'}}", 1, PLAIT_E_FORMAT, "left over"},
        {"{" TENSOR("a", "I16", "1", "0,2") "}", 2, PLAIT_E_PRECISION, "I16"},
        {"{" TENSOR("a", "BF16", "1", "0,4") "}", 4, PLAIT_E_FORMAT, "do not fit"},
        {"{" TENSOR("a", "U8", "1,1,1,1,1,1,1,1,1", "0,1") "}", 1, PLAIT_E_LIMIT, "9 axes"},
        {"{" TENSOR("a", "U8", "-1", "0,1") "}", 1, PLAIT_E_FORMAT, "impossible shape"},
        {"{" TENSOR("a", "U8", "1.0", "0,1") "}", 1, PLAIT_E_FORMAT, "impossible shape"},
        {"{" TENSOR("a", "U8", "4294967296,4294967296", "0,0") "}", 0, PLAIT_E_FORMAT, "shape"},
        {"{" TENSOR("a", "U8", "1000000000000", "0,1000000000000") "}", 1, PLAIT_E_FORMAT, "cut"},
        {"{" TENSOR("a", "F32", "1", "0,3") "}", 3, PLAIT_E_FORMAT, "do not fit"},
        {"{" TENSOR("a", "U8", "1", "-1,0") "}", 1, PLAIT_E_FORMAT, "do not fit"},
        {"{" TENSOR("a", "U8", "1", "0,1,2") "}", 1, PLAIT_E_FORMAT, "two data_offsets"},
        {"{" TENSOR("a", "U8", "1", "1,2") "}", 2, PLAIT_E_FORMAT, "follows a gap"},
        {"{" TENSOR("", "U8", "1", "0,1") "}", 1, PLAIT_E_ARGUMENT, "name"},
        {"{" TENSOR("a", "U8", "2", "0,2") "," TENSOR("b", "U8", "2", "1,3") "}", 3, PLAIT_E_FORMAT,
         "b overlaps"},
        {"{" TENSOR("a", "U8", "1", "0,1") "," TENSOR("a", "U8", "1", "1,2") "}", 2, PLAIT_E_FORMAT,
         "duplicate"},
        /* A new tensor and an old one are read before the third is refused. */
        {"{" TENSOR("a", "U8", "1", "0,1") "," TENSOR("z", "U8", "3", "1,4") "," TENSOR(
             "seed", "I64", "1", "4,12") "}",
         12, PLAIT_E_WEIGHT_SHAPE, "seed: the store holds i64[], not i64[1]"},
    };
    const file_path path = path_in(*state, "file");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        write_by_hand(path.text, cases[i].header, cases[i].data_bytes);
        assert_load_fails(path.text, cases[i].status, cases[i].words);
    }
}

SANDBOXED(a_huge_or_deep_header_is_refused)
{
    enum { DEPTH = 1000000 };
    const file_path path = path_in(*state, "file");
    char *file = checked_calloc(sizeof(uint64_t) + DEPTH, 1);
    memset(file + sizeof(uint64_t), '[', DEPTH);
    for (int huge = 0; huge < 2; huge++) {
        memcpy(file, &(uint64_t){huge ? UINT64_MAX : DEPTH}, sizeof(uint64_t));
        write_whole(path.text, file, sizeof(uint64_t) + DEPTH);
        assert_load_fails(path.text, PLAIT_E_FORMAT, huge ? "100 MB" : "depth");
    }
    free(file);
}

SANDBOXED(a_file_cut_anywhere_is_refused)
{
    const file_path path = path_in(*state, "file");
    plait_store *store = varied_store(2);
    const contents file = saved(store, path.text);
    for (size_t bytes = file.bytes; bytes--;) {
        assert_int_equal(truncate(path.text, (off_t)bytes), 0);
        assert_load_fails(path.text, PLAIT_E_FORMAT, "cut off");
    }
    free(file.data);
    plait_store_free(store);
}

SANDBOXED(a_changed_byte_is_refused_or_harmless)
{
    const file_path path = path_in(*state, "file");
    plait_store *original = varied_store(2), *untouched = varied_store(1);
    const contents file = saved(original, path.text);
    rng r = {7};
    int refused = 0;
    for (int round = 0; round < sample_or_soak(300, 20000); round++) {
        char *byte = file.data + rng_below(&r, (int64_t)file.bytes), kept = *byte;
        *byte = rng_chance(&r, 0.5) ? (char)rng_bits(&r) : RNG_PICK(&r, "0123456789-,");
        write_whole(path.text, file.data, file.bytes);
        *byte = kept;
        plait_store *store = varied_store(1);
        if (plait_store_load(store, path.text) != PLAIT_OK) {
            assert_stores_equal(store, untouched);
            refused++;
        } else {
            assert_stores_equal(store, original);
            assert_string_equal(plait_store_metadata(store, "note"), "another");
        }
        plait_store_free(store);
    }
    assert_true(refused > 0);
    free(file.data);
    plait_store_free(untouched);
    plait_store_free(original);
}

SANDBOXED(what_is_no_checkpoint_is_refused)
{
    assert_load_fails(path_in(*state, "missing").text, PLAIT_E_IO, "No such file");
    assert_load_fails(*state, PLAIT_E_IO, "not a regular file");
    const file_path pipe = path_in(*state, "pipe"), zip = path_in(*state, "weights.pt");
    assert_int_equal(mkfifo(pipe.text, 0600), 0);
    assert_load_fails(pipe.text, PLAIT_E_IO, "not a regular file");
    write_whole(zip.text, "PK\3\4archive/data.pkl", 20);
    assert_load_fails(zip.text, PLAIT_E_FORMAT, "not safetensors");

    plait_store *store = new_store(0);
    assert_status(plait_store_save(store, pipe.text), PLAIT_E_IO, "not a regular file");
    assert_status(plait_store_save(store, path_in(*state, "no/file").text), PLAIT_E_IO, "No such");
    assert_status(plait_store_save(store, NULL), PLAIT_E_ARGUMENT, "null");
    assert_status(plait_store_load(store, NULL), PLAIT_E_ARGUMENT, "null");
    plait_store_free(store);
}

SANDBOXED(a_failed_save_keeps_the_old_file)
{
    const file_path path = path_in(*state, "file");
    plait_store *old = varied_store(1), *new = varied_store(2);
    const contents file = saved(old, path.text);

    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    const int refusal = setrlimit(RLIMIT_FSIZE, &(struct rlimit){file.bytes / 2, usual.rlim_max});
    const plait_status status = plait_store_save(new, path.text);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual) | refusal, 0);

    assert_status(status, PLAIT_E_IO, "File too large");
    assert_file_holds(path.text, file);
    assert_int_equal(count_files(*state, NULL), 1);
    free(file.data);
    plait_store_free(new);
    plait_store_free(old);
}

SANDBOXED(a_spoiled_store_is_not_saved)
{
    const file_path path = path_in(*state, "file");
    plait_store *store = new_store(0);
    plait_plan *plan;
    assert_ok(compile_tally(store, PLAIT_COMPILE(.device = "reference"), &plan));
    const contents file = saved(store, path.text);

    const float x[TALLY_SIZE] = {0, 0, NAN, 0};
    assert_ok(plait_plan_bind(plan, "x", x, sizeof x));
    assert_ok(plait_plan_step(plan));
    assert_status(plait_store_save(store, path.text), PLAIT_E_NON_FINITE,
                  "total: element 2 is NaN");
    assert_file_holds(path.text, file);

    assert_ok(plait_store_load(store, path.text));
    assert_ok(plait_store_check(store));
    assert_near(step_tally(plan), 10, 0);
    free(file.data);
    plait_plan_free(plan);
    plait_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_store_comes_back_as_it_was_saved),
        sandboxed_test(the_layout_is_the_formats),
        sandboxed_test(another_writers_file_is_read),
        sandboxed_test(halves_are_widened_exactly),
        sandboxed_test(a_part_is_saved_without_its_prefix_and_merged_whole_or_not_at_all),
        sandboxed_test(a_bad_header_is_named_and_changes_nothing),
        sandboxed_test(a_huge_or_deep_header_is_refused),
        sandboxed_test(a_file_cut_anywhere_is_refused),
        sandboxed_test(a_changed_byte_is_refused_or_harmless),
        sandboxed_test(what_is_no_checkpoint_is_refused),
        sandboxed_test(a_failed_save_keeps_the_old_file),
        sandboxed_test(a_spoiled_store_is_not_saved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
