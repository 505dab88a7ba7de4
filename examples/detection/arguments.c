#include "examples/detection/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plait/plan.h"

typedef struct {
    const char *name, *help;
    const char **text;
    long *number, least, most;
} option;

static bool set(const option *o, const char *value)
{
    if (o->text) {
        *o->text = value;
        return true;
    }
    char *end = NULL;
    *o->number = strtol(value, &end, 10);
    if (end != value && !*end && *o->number >= o->least && *o->number <= o->most)
        return true;
    (void)fprintf(stderr, "%s is \"%s\", but must be a whole number from %ld to %ld\n", o->name,
                  value, o->least, o->most);
    return false;
}

static bool read_pair(const option *options, const char *name, const char *value)
{
    const option *o = options;
    while (o->name && strcmp(o->name, name) != 0)
        o++;
    if (o->name && value)
        return set(o, value);
    if (strcmp(name, "--help") != 0)
        (void)fprintf(stderr, "%s %s\n", name, o->name ? "needs a value" : "is not an option");
    return false;
}

bool arguments_read(int argc, char **argv, long steps, arguments *a)
{
    *a = (arguments){.data = "/usr/share/datasets/fashion-mnist",
                     .device = "auto",
                     .steps = steps,
                     .scenes = 2000};
    const option options[] = {
        {"--encoder", "pretrained weights; without them it starts at random", .text = &a->encoder},
        {"--out", "a PNG to draw detections into", .text = &a->out},
        {"--data", "the folder of Fashion-MNIST's four files", .text = &a->data},
        {"--steps", "of training; 0 only scores", .number = &a->steps, 0, INT32_MAX},
        {"--scenes", "how many held-out ones to score", .number = &a->scenes, 1, 100000},
        {"--seed", "of the weights and the training scenes", .number = &a->seed, 0, INT32_MAX},
        {"--save", "a file for all the trained weights", .text = &a->save},
        {"--init", "such a file, to start from", .text = &a->init},
        {"--device", "auto, cpu, cuda or reference", .text = &a->device},
        {"--threads", "0 for every core", .number = &a->threads, 0, PLAIT_MAX_THREADS},
        {0},
    };
    int at = 1;
    while (at < argc && read_pair(options, argv[at], argv[at + 1]))
        at += 2;
    if (at >= argc)
        return true;
    (void)fprintf(stderr, "Usage: %s [OPTION VALUE]...\n", argv[0]);
    for (const option *o = options; o->name; o++)
        (void)fprintf(stderr, "  %-10s %s\n", o->name, o->help);
    return false;
}
