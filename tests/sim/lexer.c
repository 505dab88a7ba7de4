#include "tests/sim/parser.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void reject(parser *p, const char *format, ...)
{
    const int used = snprintf(p->log, MESSAGE_BYTES, "line %d: ", p->line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(p->log + used, (size_t)(MESSAGE_BYTES - used), format, arguments);
    va_end(arguments);
    p->error = p->error ? p->error : CUDA_ERROR_INVALID_PTX;
    longjmp(p->escape, 1);
}

static void skip_to(parser *p, const char *end)
{
    for (; p->cursor < end; p->cursor++) {
        if (*p->cursor & 0x80)
            reject(p, "a byte that is not ASCII");
        p->line += *p->cursor == '\n';
    }
}

static void skip_blanks(parser *p)
{
    for (;;) {
        skip_to(p, p->cursor + strspn(p->cursor, " \t\r\n"));
        const char *c = p->cursor;
        if (c[0] != '/' || (c[1] != '/' && c[1] != '*'))
            return;
        const char *end = c[1] == '/' ? c + strcspn(c, "\n") : strstr(c + 2, "*/");
        if (!end)
            reject(p, "a comment does not end");
        skip_to(p, c[1] == '/' ? end : end + 2);
    }
}

static bool in_name(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$';
}

/* Dots join a mnemonic or a number, but start a new directive. */
static const char *word_end(const char *start, token_kind what)
{
    const bool decimal = what == NUMBER && !isalpha((unsigned char)start[1]);
    for (const char *c = start + 1;; c++) {
        const bool exponent_sign = decimal && (*c == '-' || *c == '+') && (c[-1] | 32) == 'e';
        if (c[0] == ':' && c[1] == ':')
            c++;
        else if (!in_name(*c) && !exponent_sign && (*c != '.' || what == DIRECTIVE))
            return c;
    }
}

static token_kind kind_starting(char c)
{
    if (isdigit((unsigned char)c))
        return NUMBER;
    if (in_name(c) || c == '%')
        return WORD;
    return c == '.' ? DIRECTIVE : c == '"' ? STRING : c ? MARK : END;
}

void advance(parser *p)
{
    skip_blanks(p);
    const char *start = p->cursor, *end = start;
    p->kind = kind_starting(*start);
    if (p->kind == STRING) {
        end += 1 + strcspn(start + 1, "\"\n");
        if (*end++ != '"')
            reject(p, "a string does not end");
    } else if (p->kind != END) {
        end = p->kind == MARK ? start + 1 : word_end(start, p->kind);
    }
    if (end - start >= MAX_TOKEN)
        reject(p, "a word is longer than %d characters", MAX_TOKEN - 1);
    memcpy(p->token, start, (size_t)(end - start));
    p->token[end - start] = '\0';
    skip_to(p, end);
}

bool at(const parser *p, const char *token)
{
    return !strcmp(p->token, token);
}

bool accept(parser *p, const char *token)
{
    if (!at(p, token))
        return false;
    advance(p);
    return true;
}

void expect(parser *p, const char *token)
{
    if (!accept(p, token))
        reject(p, "expected '%s', not '%s'", token, p->token);
}

void take_word(parser *p, char word[MAX_TOKEN])
{
    if (p->kind != WORD)
        reject(p, "expected a name, not '%s'", p->token);
    memcpy(word, p->token, strlen(p->token) + 1);
    advance(p);
}

void skip_line(parser *p)
{
    skip_to(p, p->cursor + strcspn(p->cursor, "\n"));
    advance(p);
}

static uint64_t integer_value(parser *p, const char *digits, int base)
{
    char *end;
    errno = 0;
    const uint64_t value = strtoull(digits, &end, base);
    if (errno || end == digits || end[*end == 'U'])
        reject(p, "'%s' is not a number", p->token);
    return value;
}

/* A floating-point literal's bits, at the width of its operand. */
static uint64_t float_value(parser *p, char prefix, type as)
{
    union {
        uint64_t bits;
        double value;
    } wide;
    union {
        uint32_t bits;
        float value;
    } narrow;
    if ((as.class != FLOAT && as.class != BITS) || as.bits < 32)
        reject(p, "the operand cannot be the floating-point number %s", p->token);
    if (prefix && strlen(p->token) != (prefix == 'f' ? 10 : 18))
        reject(p, "'%s' has the wrong number of digits", p->token);
    if (prefix == 'f') {
        narrow.bits = (uint32_t)integer_value(p, p->token + 2, 16);
        wide.value = narrow.value;
    } else {
        if (prefix)
            wide.bits = integer_value(p, p->token + 2, 16);
        else
            wide.value = strtod(p->token, NULL);
        narrow.value = (float)wide.value;
    }
    return as.bits == 32 ? narrow.bits : wide.bits;
}

uint64_t take_literal(parser *p, type as)
{
    const bool negative = accept(p, "-");
    if (p->kind != NUMBER)
        reject(p, "expected a number, not '%s'", p->token);
    const char prefix = (char)(isalpha((unsigned char)p->token[1]) && p->token[0] == '0'
                                   ? tolower((unsigned char)p->token[1])
                                   : 0);
    uint64_t value;
    if (prefix == 'f' || prefix == 'd' || (!prefix && strpbrk(p->token, ".eE"))) {
        value = float_value(p, prefix, as);
        value ^= (uint64_t)negative << (as.bits - 1);
    } else {
        if (as.class >= FLOAT)
            reject(p, "the operand cannot be the integer %s", p->token);
        value = prefix == 'b' ? integer_value(p, p->token + 2, 2) : integer_value(p, p->token, 0);
        value = as.class == PREDICATE ? -(uint64_t)(value != 0) : negative ? -value : value;
    }
    advance(p);
    return value;
}

uint32_t take_count(parser *p, uint32_t limit)
{
    const uint64_t count = take_literal(p, (type){UNSIGNED, 64});
    if (count > limit)
        reject(p, "%llu is more than the limit of %u", (unsigned long long)count, limit);
    return (uint32_t)count;
}
