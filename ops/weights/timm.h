/* How to make one of Plait's backbones in timm. */
#ifndef OPS_WEIGHTS_TIMM_H
#define OPS_WEIGHTS_TIMM_H

#include "ops/support.h"

typedef struct {
    const char *name;
    plait_scope scope;        /* that it is built under */
    plait_backbone_options o; /* a method may have dropped the norms or the class token */
    plait_tensor images;
} built_backbone;

typedef struct {
    char text[1024];
} short_text;

void short_append(short_text *t, const char *format, ...) PLAIT_PRINTF(2, 3);
/* A recipe's mean or std as a JSON list. */
short_text by_channel(const double each[3], int64_t channels);

typedef struct {
    const char *model;    /* NULL if timm has no such network */
    short_text arguments; /* a JSON object */
    short_text changes;   /* lines of Python, for what the arguments cannot say */
} timm_recipe;

timm_recipe describe_for_timm(const built_backbone *b);

#endif
