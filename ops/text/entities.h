/* HTML's character references, such as "&eacute;" and "&#233;". */
#ifndef OPS_TEXT_ENTITIES_H
#define OPS_TEXT_ENTITIES_H

#include "ops/text/characters.h"

/* As a browser reads them, so that numbers and the oldest names need no semicolon. */
void unescape_html(const characters *text, characters *result);
/* Only those that end in a semicolon, as ftfy does. A name may then be in capitals. */
void unescape_closed_html(const characters *text, characters *result);

/* What a code from 0x80 to 0x9F means in Windows-1252; any other is itself. */
int32_t from_windows_1252(int32_t c);

#endif
