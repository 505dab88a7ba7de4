/* CLIP's tokenizer: it cleans a text, splits it into words, and encodes each by itself. */
#include <inttypes.h>
#include <string.h>
#include <utf8proc.h>

#include "ops/text/clean.h"
#include "ops/text/word.h"

enum { START, END, SPECIAL_TOKENS, LEAST_VOCABULARY = BYTE_TOKENS + SPECIAL_TOKENS };

static const char *const special_spellings[SPECIAL_TOKENS] = {"<start_of_text>", "<end_of_text>"};
static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};

struct plait_tokenizer {
    plait_allocator allocator;
    merge_table merges;
};

/* ---- Making one ---- */

static plait_status check_options(const plait_tokenizer_options *o)
{
    if (o->vocabulary < LEAST_VOCABULARY || o->vocabulary > PLAIT_MAX_VOCABULARY)
        return plait_fail(PLAIT_E_ARGUMENT, "vocabulary is %" PRId64 ", but must be from %d to %d",
                          o->vocabulary, LEAST_VOCABULARY, PLAIT_MAX_VOCABULARY);
    if (!o->merges && o->merges_bytes)
        return plait_fail(PLAIT_E_ARGUMENT, "merges_bytes is %zu, but merges is NULL",
                          o->merges_bytes);
    if (o->merges_bytes > INT32_MAX)
        return plait_fail(PLAIT_E_LIMIT, "the merges have %zu bytes, but the limit is %d",
                          o->merges_bytes, INT32_MAX);
    return PLAIT_OK;
}

plait_status plait_tokenizer_new(const plait_tokenizer_options *options,
                                 plait_tokenizer **tokenizer)
{
    if (!tokenizer)
        return plait_fail(PLAIT_E_ARGUMENT, "tokenizer is NULL");
    *tokenizer = NULL;
    plait_tokenizer_options o = *PLAIT_TOKENIZER();
    plait_status status = plait_read_options(&o, options);
    if (status || (status = check_options(&o)))
        return status;
    plait_tokenizer *t = plait_allocate(o.allocator, sizeof *t, 0);
    if (!t)
        return plait_fail(PLAIT_E_MEMORY, "no memory for a tokenizer");
    if (o.allocator)
        t->allocator = *o.allocator;
    status = merges_read(&t->merges, &t->allocator, o.merges, o.merges_bytes,
                         (int32_t)o.vocabulary - SPECIAL_TOKENS);
    if (status)
        plait_tokenizer_free(t);
    else
        *tokenizer = t;
    return status;
}

void plait_tokenizer_free(plait_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    const plait_allocator allocator = tokenizer->allocator;
    merges_free(&tokenizer->merges, &allocator);
    plait_release(&allocator, tokenizer, sizeof *tokenizer);
}

int64_t plait_tokenizer_vocabulary(const plait_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->merges.tokens + SPECIAL_TOKENS : 0;
}

/* ---- Splitting ---- */

typedef enum { SPACE, LETTER, NUMBER, OTHER } character_kind;

/* open_clip's pattern ignores case, under which this mark is neither a letter nor anything else. */
enum { IOTA_SUBSCRIPT = 0x345 };

static character_kind kind_of(int32_t c)
{
    const utf8proc_category_t category = utf8proc_category(c);
    if (within(category, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO))
        return LETTER;
    if (within(category, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO))
        return NUMBER;
    const bool separator = within(category, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
    return separator || within(c, '\t', '\r') || c == IOTA_SUBSCRIPT ? SPACE : OTHER;
}

/* The position of the one of `spellings` that stands at `start`, or -1. */
static int spelling_at(const characters *text, size_t start, const char *const *spellings,
                       int count)
{
    for (int i = 0; i < count; i++) {
        size_t same = 0;
        while (spellings[i][same] && character_at(text, start + same) == spellings[i][same])
            same++;
        if (!spellings[i][same])
            return i;
    }
    return -1;
}

/* A word is a contraction, one digit, a run of letters, or a run of other signs. */
static size_t word_length(const characters *text, size_t start)
{
    const int contraction = spelling_at(text, start, contractions, LENGTH_OF(contractions));
    if (contraction >= 0)
        return strlen(contractions[contraction]);
    const character_kind kind = kind_of(text->at[start]);
    size_t stop = start + 1;
    while (kind != NUMBER && stop < text->count && kind_of(text->at[stop]) == kind)
        stop++;
    return stop - start;
}

/* ---- Encoding ---- */

typedef struct {
    const merge_table *merges;
    word word;
    int32_t *ids;
    int64_t context, length; /* the length goes on counting past the context */
} encoding;

static void emit(encoding *e, int32_t id)
{
    if (e->length < e->context)
        e->ids[e->length] = id;
    e->length++;
}

/* Gives the number of characters that it took. */
static size_t encode_next(encoding *e, const characters *text, size_t start)
{
    const int special = spelling_at(text, start, special_spellings, SPECIAL_TOKENS);
    if (special >= 0) {
        emit(e, e->merges->tokens + special);
        return strlen(special_spellings[special]);
    }
    const size_t length = word_length(text, start);
    if (kind_of(text->at[start]) == SPACE)
        return length;
    word_encode(&e->word, e->merges, text->at + start, length);
    for (int32_t at = 0; at >= 0; at = e->word.symbols[at].next)
        emit(e, e->merges->ids[e->word.symbols[at].token]);
    return length;
}

static void encode(encoding *e, const characters *text, bool count_all)
{
    emit(e, e->merges->tokens + START);
    for (size_t at = 0; at < text->count && (count_all || e->length < e->context);)
        at += encode_next(e, text, at);
    e->ids[e->length < e->context ? e->length : e->context - 1] = e->merges->tokens + END;
    e->length++;
}

/* The bytes in the longest run of characters without a space, which no word exceeds; at least 1. */
static size_t longest_run(const characters *text)
{
    size_t longest = 1, run = 0;
    for (size_t i = 0; i < text->count; i++) {
        uint8_t bytes[4];
        run = text->at[i] == ' ' ? 0 : run + (size_t)utf8proc_encode_char(text->at[i], bytes);
        longest = run > longest ? run : longest;
    }
    return longest;
}

plait_status plait_tokenize(const plait_tokenizer *tokenizer, const char *text, size_t bytes,
                            int32_t *ids, int64_t context, int64_t *length)
{
    if (!tokenizer || !ids || (!text && bytes))
        return plait_fail(PLAIT_E_ARGUMENT, "%s is NULL",
                          !tokenizer ? "tokenizer"
                          : !ids     ? "ids"
                                     : "text");
    if (context < SPECIAL_TOKENS)
        return plait_fail(PLAIT_E_ARGUMENT, "context is %" PRId64 ", but must be at least %d",
                          context, SPECIAL_TOKENS);
    if (bytes > PLAIT_MAX_TEXT_BYTES)
        return plait_fail(PLAIT_E_LIMIT, "the text has %zu bytes, but the limit is %d", bytes,
                          PLAIT_MAX_TEXT_BYTES);

    memset(ids, 0, (size_t)context * sizeof *ids);
    const plait_allocator *allocator = &tokenizer->allocator;
    characters clean = clean_text(allocator, text ? text : "", bytes);
    encoding e = {&tokenizer->merges, .ids = ids, .context = context};
    const bool enough = !clean.failed && word_new(&e.word, allocator, longest_run(&clean));
    if (enough)
        encode(&e, &clean, length != NULL);
    if (enough && length)
        *length = e.length;
    word_free(&e.word, allocator);
    characters_free(&clean);
    return enough ? PLAIT_OK
                  : plait_fail(PLAIT_E_MEMORY, "no memory for a text of %zu bytes", bytes);
}
