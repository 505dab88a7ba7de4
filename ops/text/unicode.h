/* Unicode's algorithms on whole strings. Each takes linear time. */
#ifndef OPS_TEXT_UNICODE_H
#define OPS_TEXT_UNICODE_H

#include "ops/text/characters.h"

/* Adds the canonical decomposition of `c`, or the one for compatibility. */
void add_decomposed(characters *text, int32_t c, bool compatibility);

/* The normal form NFC. Here and below, `result` starts empty. */
void compose(const characters *text, characters *result);
/* The full mapping, for no particular language. */
void lower_case(const characters *text, characters *result);

#endif
