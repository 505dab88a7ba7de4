#include "ops/text/merges.h"

#include <string.h>
#include <utf8proc.h>

#include "ops/splitmix.h"

#define WORD_END "</w>"

enum { MOST_QUOTED = 40 };

/* ---- Bytes ----
 *
 * Those that Latin-1 can show come first, and are spelled as themselves. The rest follow, and are
 * spelled as U+0100 and on. */

enum { VISIBLE_BYTES = 188, LONGEST_BYTE_SPELLING = 2 + sizeof WORD_END };

int32_t token_of_byte(uint8_t byte)
{
    static const struct {
        uint8_t first;
        int32_t token;
    } runs[] = {{0xAE, 106}, {0xAD, 255}, {0xA1, 94}, {0x7F, 221}, {'!', 0}, {0, VISIBLE_BYTES}};
    size_t i = 0;
    while (byte < runs[i].first)
        i++;
    return runs[i].token + byte - runs[i].first;
}

static size_t spell_byte(uint8_t byte, char *spelling)
{
    const int32_t token = token_of_byte(byte);
    const int32_t c = token < VISIBLE_BYTES ? byte : BYTE_VALUES + token - VISIBLE_BYTES;
    return (size_t)utf8proc_encode_char(c, (uint8_t *)spelling);
}

/* ---- Pairs ---- */

static size_t first_slot(const merge_table *table, uint64_t key)
{
    return next_random(&key) & (table->slots - 1);
}

static merge *slot_of_pair(const merge_table *table, int32_t left, int32_t right)
{
    size_t slot = first_slot(table, (uint64_t)left << 32 | (uint64_t)right);
    for (;; slot = (slot + 1) & (table->slots - 1)) {
        merge *m = &table->by_pair[slot];
        if (!m->rank || (m->left == left && m->right == right))
            return m;
    }
}

const merge *merge_of(const merge_table *table, int32_t left, int32_t right)
{
    return slot_of_pair(table, left, right);
}

/* ---- Spellings, which only reading needs ---- */

typedef struct {
    const char *at;
    size_t length;
} span;

typedef struct {
    span spelling; /* empty in an empty slot */
    int32_t token;
} known_token;

typedef struct {
    merge_table *table;
    known_token *by_spelling; /* [slots] */
    char *room;               /* for further spellings */
} reader;

static known_token *slot_of_spelling(const reader *r, span s)
{
    uint64_t key = 0;
    for (size_t i = 0; i < s.length; i++)
        key = (key ^ (uint8_t)s.at[i]) * 0x100000001B3; /* FNV's prime */
    for (size_t slot = first_slot(r->table, key);; slot = (slot + 1) & (r->table->slots - 1)) {
        known_token *k = &r->by_spelling[slot];
        if (!k->spelling.length ||
            (k->spelling.length == s.length && memcmp(k->spelling.at, s.at, s.length) == 0))
            return k;
    }
}

/* Gives `id` to the two parts joined, and returns the first token that is spelled so. */
static int32_t define(reader *r, span left, span right, int32_t id)
{
    const span joined = {r->room, left.length + right.length};
    r->room = mempcpy(mempcpy(r->room, left.at, left.length), right.at, right.length);
    known_token *k = slot_of_spelling(r, joined);
    if (!k->spelling.length)
        *k = (known_token){joined, id};
    r->table->ids[k->token] = id;
    return k->token;
}

static void define_bytes(reader *r)
{
    for (int byte = 0; byte < BYTE_VALUES; byte++) {
        char text[4];
        const span spelling = {text, spell_byte((uint8_t)byte, text)};
        const int32_t token = token_of_byte((uint8_t)byte);
        define(r, spelling, (span){"", 0}, token);
        define(r, spelling, (span){WORD_END, strlen(WORD_END)}, BYTE_VALUES + token);
    }
    r->table->tokens = BYTE_TOKENS;
}

/* ---- The file ---- */

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Takes the start of `s` off it, for as long as its bytes are in the set, or else are not. */
static span take(span *s, const char *set, bool inside)
{
    span taken = {s->at, 0};
    while (taken.length < s->length && is_one_of(s->at[taken.length], set) == inside)
        taken.length++;
    *s = (span){s->at + taken.length, s->length - taken.length};
    return taken;
}

static bool skip(span *s, const char *start)
{
    const size_t length = strlen(start);
    const bool found = s->length >= length && memcmp(s->at, start, length) == 0;
    if (found)
        *s = (span){s->at + length, s->length - length};
    return found;
}

static span take_line(span *s)
{
    const span line = take(s, "\r\n", false);
    skip(s, "\r");
    skip(s, "\n");
    return line;
}

static span take_word(span *s)
{
    take(s, " \t", true);
    return take(s, " \t", false);
}

static plait_status find_token(const reader *r, span s, size_t line, int32_t *token)
{
    const known_token *k = slot_of_spelling(r, s);
    if (!k->spelling.length)
        return plait_fail(PLAIT_E_FORMAT,
                          "line %zu of the merges: \"%.*s\" is neither a byte nor made by an "
                          "earlier line",
                          line, (int)(s.length < MOST_QUOTED ? s.length : MOST_QUOTED), s.at);
    *token = k->token;
    if (*token == token_of_byte(' '))
        return plait_fail(PLAIT_E_FORMAT,
                          "line %zu of the merges joins a space, as GPT-2's do; CLIP's end a word "
                          "with " WORD_END,
                          line);
    return PLAIT_OK;
}

static plait_status read_line(reader *r, span line, size_t number)
{
    const bool header = r->table->tokens == BYTE_TOKENS &&
                        memmem(line.at, line.length, "#version", strlen("#version"));
    const span left = take_word(&line), right = take_word(&line);
    if (header || !left.length)
        return PLAIT_OK;
    if (!right.length || take_word(&line).length)
        return plait_fail(PLAIT_E_FORMAT, "line %zu of the merges is not two tokens", number);
    merge m = {.rank = r->table->tokens};
    plait_status status = find_token(r, left, number, &m.left);
    if (status || (status = find_token(r, right, number, &m.right)))
        return status;
    m.token = define(r, left, right, r->table->tokens++);
    *slot_of_pair(r->table, m.left, m.right) = m;
    return PLAIT_OK;
}

static plait_status read_lines(reader *r, span text, int32_t most_tokens)
{
    if (skip(&text, "\x1F\x8B"))
        return plait_fail(PLAIT_E_FORMAT, "the merges are compressed; unzip them");
    if (skip(&text, "\xFF\xFE") || skip(&text, "\xFE\xFF"))
        return plait_fail(PLAIT_E_FORMAT, "the merges are in UTF-16, but must be in UTF-8");
    skip(&text, "\xEF\xBB\xBF");
    plait_status status = PLAIT_OK;
    for (size_t number = 1; !status && text.length && r->table->tokens < most_tokens; number++)
        status = read_line(r, take_line(&text), number);
    if (!status && r->table->tokens == BYTE_TOKENS && most_tokens > BYTE_TOKENS)
        return plait_fail(PLAIT_E_FORMAT, "there are no merges in the text");
    return status;
}

/* A merge takes at least four bytes, with its line's end. */
static size_t slots_for(size_t bytes, int32_t most_tokens)
{
    const size_t tokens = BYTE_TOKENS + (bytes + 1) / 4;
    size_t slots = 1;
    while (slots < 2 * tokens && slots < 2 * (size_t)most_tokens)
        slots *= 2;
    return slots;
}

plait_status merges_read(merge_table *table, const plait_allocator *allocator, const char *text,
                         size_t bytes, int32_t most_tokens)
{
    const size_t slots = slots_for(bytes, most_tokens);
    *table = (merge_table){.slots = slots,
                           .by_pair = plait_allocate(allocator, slots * sizeof(merge), 0),
                           .ids = plait_allocate(allocator, slots * sizeof(int32_t), 0)};
    const size_t spelling_bytes = bytes + (size_t)BYTE_TOKENS * LONGEST_BYTE_SPELLING;
    const size_t scratch_bytes = slots * sizeof(known_token) + spelling_bytes;
    known_token *scratch = plait_allocate(allocator, scratch_bytes, 0);
    plait_status status = PLAIT_OK;
    if (table->by_pair && table->ids && scratch) {
        reader r = {table, scratch, (char *)(scratch + slots)};
        define_bytes(&r);
        if (text)
            status = read_lines(&r, (span){text, bytes}, most_tokens);
    } else {
        status = plait_fail(PLAIT_E_MEMORY, "no memory for the merges");
    }
    plait_release(allocator, scratch, scratch_bytes);
    return status;
}

void merges_free(merge_table *table, const plait_allocator *allocator)
{
    plait_release(allocator, table->by_pair, table->slots * sizeof *table->by_pair);
    plait_release(allocator, table->ids, table->slots * sizeof *table->ids);
}
