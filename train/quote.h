/* Writing names, which may be any bytes, so that they stay text. A byte that is not part of valid
 * UTF-8 is spelled \xNN. */
#ifndef TRAIN_QUOTE_H
#define TRAIN_QUOTE_H

#include <stdbool.h>
#include <stdio.h>

/* As a whole cell, in quotes. If a spreadsheet would take it for a formula, or if it starts with an
 * apostrophe, an apostrophe goes before it. */
void quote_csv(FILE *out, const char *text);

/* For an element or a quoted attribute. Control characters, and those that reorder the text around
 * them, are spelled as bytes too. */
void quote_html(FILE *out, const char *text);

bool is_valid_utf8(const char *text);

#endif
