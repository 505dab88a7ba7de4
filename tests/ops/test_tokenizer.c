/* The tokenizer's files, limits and memory. That its ids are open_clip's is checked by make parity.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "graph/arena.h"
#include "plait/plait.h"
#include "tests/support/check.h"

#define MERGES "l o\nlo w</w>\ne r</w>\nlo w\na a\naa aa\n\xC3\x83 \xC2\xA9</w>\n"

enum { LO = 512, LOW_END, ER_END, LOW, AA, AAAA, E_ACUTE_END, START, END, CONTEXT = 48 };

#define BYTE(c) ((c) - '!')
#define LAST(c) (256 + BYTE(c))

static plait_status open_merges(const char *merges, plait_tokenizer **t)
{
    return plait_tokenizer_new(PLAIT_TOKENIZER(.merges = merges, .merges_bytes = strlen(merges)),
                               t);
}

static plait_tokenizer *tokenizer_of(const char *merges)
{
    plait_tokenizer *t;
    assert_ok(open_merges(merges, &t));
    return t;
}

typedef struct {
    int32_t ids[CONTEXT];
} row;

static row tokenize(const plait_tokenizer *t, const char *text)
{
    row r;
    memset(&r, -1, sizeof r);
    assert_ok(plait_tokenize(t, text, strlen(text), r.ids, CONTEXT, NULL));
    return r;
}

static void assert_rows_equal(row a, row b)
{
    assert_memory_equal(&a, &b, sizeof a);
}

#define assert_ids(t, text, ...) assert_rows_equal(tokenize(t, text), (row){{__VA_ARGS__}})

TEST(the_lowest_rank_merges_first_and_from_the_left)
{
    plait_tokenizer *t = tokenizer_of(MERGES);
    assert_int_equal(plait_tokenizer_vocabulary(t), END + 1);
    assert_ids(t, "", START, END);
    assert_ids(t, "low lower", START, LOW_END, LOW, ER_END, END);
    assert_ids(t, "aaaaaaaa", START, AAAA, AA, BYTE('a'), LAST('a'), END);
    assert_ids(t, "\xC3\xA9", START, E_ACUTE_END, END);
    assert_ids(t, "i'm 42?!", START, LAST('i'), BYTE('\''), LAST('m'), LAST('4'), LAST('2'),
               BYTE('?'), LAST('!'), END);
    assert_ids(t, "a<end_of_text>b", START, LAST('a'), END, LAST('b'), END);
    plait_tokenizer_free(t);
}

TEST(without_merges_each_byte_is_a_token)
{
    plait_tokenizer *t;
    assert_ok(plait_tokenizer_new(NULL, &t));
    assert_int_equal(plait_tokenizer_vocabulary(t), 514);
    assert_ids(t, "Low", 512, BYTE('l'), BYTE('o'), LAST('w'), 513);
    plait_tokenizer_free(t);
}

TEST(a_text_reads_like_its_clean_form)
{
    static const char *const pairs[][2] = {
        {"\xEF\xBB\xBF LOW\t\r\n\xC2\xA0"
         "er ",
         "low er"},
        {"E\xCC\x81 &eacute; &amp;#xC9; &EACUTE;", "\xC3\xA9 \xC3\xA9 \xC3\xA9 \xC3\xA9"},
        {"q\xCC\x87\xCC\xA3", "q\xCC\xA3\xCC\x87"},
        {"\xE2\x80\x9Cit\xE2\x80\x99s\xE2\x80\x9D", "\"it's\""},
        {"\xEF\xAC\x81 \xEF\xBC\xA1 \x1B[31mb", "fi a b"},
        {"\xCE\xA3\xCE\xA3", "\xCF\x83\xCF\x82"},
        {"a\xFF \xED\xA0 \xC3", "a\xEF\xBF\xBD \xEF\xBF\xBD\xEF\xBF\xBD \xEF\xBF\xBD"},
    };
    plait_tokenizer *t = tokenizer_of(MERGES);
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_rows_equal(tokenize(t, pairs[i][0]), tokenize(t, pairs[i][1]));
    plait_tokenizer_free(t);
}

TEST(a_long_text_keeps_its_end_and_tells_its_length)
{
    plait_tokenizer *t = tokenizer_of(MERGES);
    int32_t *ids = fenced_alloc(3 * sizeof *ids);
    int64_t length;
    assert_ok(plait_tokenize(t, "lower low", 9, ids, 3, &length));
    assert_true(length == 5 && ids[0] == START && ids[1] == LOW && ids[2] == END);
    assert_ok(plait_tokenize(t, NULL, 0, ids, 3, &length));
    assert_true(length == 2 && ids[1] == END && ids[2] == 0);
    assert_status(plait_tokenize(t, "a", 1, ids, 1, NULL), PLAIT_E_ARGUMENT, "context is 1");
    assert_status(plait_tokenize(t, NULL, 1, ids, 3, NULL), PLAIT_E_ARGUMENT, "text is NULL");
    assert_status(plait_tokenize(t, "a", PLAIT_MAX_TEXT_BYTES + 1, ids, 3, NULL), PLAIT_E_LIMIT,
                  "4194305 bytes");
    fenced_free(ids, 3 * sizeof *ids);
    plait_tokenizer_free(t);
}

/* ---- Files ---- */

TEST(merges_are_read_as_people_save_them)
{
    static const char *const files[] = {
        "l o\nlo w</w>",
        "#version: 0.2 - Trained by `huggingface/tokenizers`\nl o\nlo w</w>\n",
        "\"bpe_simple_vocab_16e6.txt#version: 0.2\nl o\nlo w</w>\n",
        "\xEF\xBB\xBFl o\r\nlo w</w>\r\n\r\n",
        "\xEF\xBB\xBF\n#version: 0.2\r l\to \r\rlo  w</w>\r",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        plait_tokenizer *t = tokenizer_of(files[i]);
        assert_ids(t, "low", 514, LOW_END, 515);
        plait_tokenizer_free(t);
    }
}

TEST(reading_stops_at_the_vocabulary)
{
    plait_tokenizer *t;
    assert_ok(plait_tokenizer_new(
        PLAIT_TOKENIZER(.merges = "# #\nrubbish", .merges_bytes = 11, .vocabulary = 515), &t));
    assert_ids(t, "###", 513, 512, LAST('#'), 514);
    plait_tokenizer_free(t);
}

/* As in open_clip, whose table is by spelling. */
TEST(a_token_that_is_made_twice_has_its_last_id)
{
    plait_tokenizer *t = tokenizer_of("a b\nab c\nb c\na bc\nabc d</w>");
    assert_ids(t, "abce abcd", 517, 515, LAST('e'), 516, 518);
    plait_tokenizer_free(t);
}

TEST(other_files_are_refused)
{
    static const char *const refusals[][2] = {
        {"", "no merges"},
        {"#version: 0.2\n", "no merges"},
        {"l o\r\n\r\nlo\r\n", "line 3 of the merges is not two tokens"},
        {"{\"a\": 0, \"b\": 1}", "line 1 of the merges is not two tokens"},
        {"l o\nlow e", "line 2 of the merges: \"low\" is neither"},
        {"\xC4\xA0 t", "GPT-2"},
        {"\x1F\x8B\x08", "compressed"},
        {"\xFF\xFEl", "UTF-16"},
    };
    plait_tokenizer *t;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        assert_status(open_merges(refusals[i][0], &t), PLAIT_E_FORMAT, refusals[i][1]);
        assert_null(t);
    }
    assert_status(plait_tokenizer_new(PLAIT_TOKENIZER(.vocabulary = 513), &t), PLAIT_E_ARGUMENT,
                  "vocabulary is 513");
}

/* ---- Time, memory and threads ---- */

/* Quadratic time would take minutes on each. */
TEST(a_huge_word_takes_no_longer_than_its_size)
{
    static const char *const repeats[][2] = {
        {"", "a"}, {"a", "\xCC\x87\xCC\xA3"}, {"&", "amp;"},   {"&#", "0"},
        {"", "&"}, {"", "\xCE\xA3'"},         {"\x1B[", "1;"}, {"", "\xFF"},
    };
    const size_t bytes = (size_t)sample_or_soak(1 << 18, PLAIT_MAX_TEXT_BYTES - 8);
    plait_tokenizer *t = tokenizer_of(MERGES);
    char *text = checked_calloc(bytes + 8, 1);
    for (size_t i = 0; i < COUNT_OF(repeats); i++) {
        char *end = stpcpy(text, repeats[i][0]);
        while (end < text + bytes)
            end = stpcpy(end, repeats[i][1]);
        const clock_t start = clock();
        assert_int_equal(tokenize(t, text).ids[0], START);
        assert_near((double)(clock() - start) / CLOCKS_PER_SEC, 0, 2e-5 * (double)bytes);
    }
    free(text);
    plait_tokenizer_free(t);
}

typedef struct {
    int until_failure;
    size_t held;
} ledger;

static void *lend(void *context, size_t bytes, size_t alignment)
{
    ledger *l = context;
    (void)alignment;
    if (!l->until_failure--)
        return NULL;
    l->held += bytes;
    return checked_calloc(bytes, 1);
}

static void take_back(void *context, void *memory, size_t bytes)
{
    ((ledger *)context)->held -= bytes;
    free(memory);
}

TEST(any_allocation_may_fail)
{
    char text[400];
    char *end = stpcpy(text, "Low &amp; q\xCC\x87\xCC\xA3\n<");
    memset(end, 'a', sizeof text - (size_t)(end - text));
    for (int failing = 0;; failing++) {
        ledger l = {failing, 0};
        const plait_allocator allocator = {&l, lend, take_back};
        plait_tokenizer *t;
        row r;
        plait_status status =
            plait_tokenizer_new(PLAIT_TOKENIZER(.merges = MERGES, .merges_bytes = strlen(MERGES),
                                                .allocator = &allocator),
                                &t);
        if (!status)
            status = plait_tokenize(t, text, sizeof text, r.ids, CONTEXT, NULL);
        plait_tokenizer_free(t);
        assert_int_equal(l.held, 0);
        assert_int_equal(status, l.until_failure < 0 ? PLAIT_E_MEMORY : PLAIT_OK);
        if (!status)
            break;
    }
}

static void *count_mistakes(void *t)
{
    uintptr_t mistakes = 0;
    for (int i = 0; i < 2000; i++) {
        int32_t ids[4];
        mistakes += plait_tokenize(t, i % 2 ? "LOWER" : "aaaaa", 5, ids, 4, NULL) ||
                    ids[1] != (i % 2 ? LOW : AAAA);
    }
    return mistakes ? t : NULL;
}

TEST(threads_share_a_tokenizer)
{
    plait_tokenizer *t = tokenizer_of(MERGES);
    pthread_t other;
    void *mistaken;
    assert_int_equal(pthread_create(&other, NULL, count_mistakes, t), 0);
    assert_null(count_mistakes(t));
    assert_int_equal(pthread_join(other, &mistaken), 0);
    assert_null(mistaken);
    plait_tokenizer_free(t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_rank_merges_first_and_from_the_left),
        cmocka_unit_test(without_merges_each_byte_is_a_token),
        cmocka_unit_test(a_text_reads_like_its_clean_form),
        cmocka_unit_test(a_long_text_keeps_its_end_and_tells_its_length),
        cmocka_unit_test(merges_are_read_as_people_save_them),
        cmocka_unit_test(reading_stops_at_the_vocabulary),
        cmocka_unit_test(a_token_that_is_made_twice_has_its_last_id),
        cmocka_unit_test(other_files_are_refused),
        cmocka_unit_test(a_huge_word_takes_no_longer_than_its_size),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(threads_share_a_tokenizer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
