/* What the text encoder shares with the export. */
#ifndef OPS_TEXT_ENCODER_H
#define OPS_TEXT_ENCODER_H

#include "ops/support.h"

/* The number of heads, also where the options leave it open. */
int text_heads(const plait_text_encoder_options *o);

#endif
