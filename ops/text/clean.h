/* What open_clip does to a text before it splits it, but for ftfy's guesses at mojibake. */
#ifndef OPS_TEXT_CLEAN_H
#define OPS_TEXT_CLEAN_H

#include "ops/text/characters.h"

/* White space is left as it is. The caller frees the result, also one that has failed. */
characters clean_text(const plait_allocator *allocator, const char *utf8, size_t bytes);

#endif
