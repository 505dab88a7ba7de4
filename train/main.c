/* The plait command: picks a subcommand, and turns its status into a message and an exit code. */
#include <stdlib.h>
#include <string.h>

#include "train/check/cases.h"
#include "train/commands.h"
#include "train/ranks.h"
#include "train/run/stop.h"
#include "train/settings/arguments.h"
#include "train/settings/shared.h"
#include "train/support.h"
#include "train/workloads/workload.h"

enum { EXIT_USAGE = 2, EXIT_SIGNAL = 128 };

typedef struct {
    const char *name, *synopsis, *summary;
    command_function *run;
    unsigned groups;
    name_list *subjects; /* if they can be listed */
} command;

static const command commands[] = {
    {"data", "PATH [--pack FILE.npy]", "Say what a path holds, or pack its images", command_data,
     KEYS_DATA | KEYS_CAPTIONS | KEYS_PACK | KEYS_JSON, NULL},
    {"train", "METHOD --data PATH --out DIR", "Train an encoder on images", command_train,
     KEYS_TRAIN | KEYS_LIST, plait_method_name},
    {"eval", "DIR --data PATH", "Score a run by kNN and a probe, or by prompts", command_eval,
     KEYS_DATA | KEYS_EVAL | KEYS_ZERO_SHOT | KEYS_MACHINE | KEYS_JSON, NULL},
    {"embed", "DIR --data PATH --out FILE", "Write each image's features as .npy or .csv",
     command_embed, KEYS_DATA | KEYS_EMBED | KEYS_MACHINE, NULL},
    {"export", "DIR --out FILE", "Write a run's backbone, for timm or as F.onnx", command_export,
     KEYS_EXPORT, NULL},
    {"plan", "METHOD|WORKLOAD", "Show a step's kernels and buffers", command_plan,
     KEYS_TRAIN | KEYS_SHAPE | KEYS_DUMP | KEYS_WORKLOAD | KEYS_BACKWARD, method_or_workload_name},
    {"bench", "WORKLOAD", "Time a workload's step", command_bench,
     KEYS_STEP | KEYS_SHAPE | KEYS_MACHINE | KEYS_BACKWARD | KEYS_TIMING | KEYS_JSON,
     workload_name},
    {"tune", "METHOD|WORKLOAD --tuning FILE", "Time a step's tiles on this GPU, and keep the best",
     command_tune, KEYS_TRAIN | KEYS_SHAPE | KEYS_WORKLOAD | KEYS_BACKWARD,
     method_or_workload_name},
    {"check", "[CASE|METHOD]", "Hold a device's kernels against the reference", command_check,
     KEYS_RECIPE | KEYS_SHAPE | KEYS_MACHINE | KEYS_EMIT, check_case_name},
};

static const char *command_name(size_t position)
{
    return position < COUNT_OF(commands) ? commands[position].name : NULL;
}

static void print_overview(FILE *out)
{
    fputs("Usage: plait COMMAND ... [--key value | key=value ...]\n\n", out);
    for (const command *c = commands; c < commands + COUNT_OF(commands); c++)
        fprintf(out, "  %-6s %-29s %s\n", c->name, c->synopsis, c->summary);
    fputs("\nplait COMMAND --help lists a command's keys. plait --version gives the version.\n",
          out);
}

static void print_method(const char *word)
{
    size_t position;
    plait_method_info info = {.size = sizeof info};
    if (names_find("method", word, plait_method_name, &position) != PLAIT_OK ||
        plait_method_describe(plait_method_name(position), &info) != PLAIT_OK)
        return;
    printf("\n%s: %s.\n", plait_method_name(position), info.about);
    arguments_describe_method(stdout, plait_method_name(position));
}

static void print_help(const command *c, const char *subject)
{
    printf("Usage: plait %s %s [--key value | key=value ...]\n\n%s.\n\n", c->name, c->synopsis,
           c->summary);
    arguments_describe(stdout, c->groups & ~KEYS_METHOD);
    if (!c->subjects)
        return;
    printf("\n%.*s is one of:\n", (int)strcspn(c->synopsis, " "), c->synopsis);
    for (size_t i = 0; c->subjects(i); i++)
        printf("  %s\n", c->subjects(i));
    if (c->groups & KEYS_OWN) {
        printf("\nplait %s METHOD --help also lists the method's own keys.\n", c->name);
        print_method(subject);
    }
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

/* Whether all ranks take part. Any other command is done once, by the leader. */
static bool is_shared(const command *c)
{
    return c->run == command_train || c->run == command_bench;
}

static plait_status run_command(const command *c, char *const *words)
{
    if (!is_shared(c) && !ranks_leading())
        return PLAIT_OK;
    for (char *const *word = words; *word; word++)
        if (asks_for_help(*word)) {
            if (ranks_leading())
                print_help(c, words[0]);
            return PLAIT_OK;
        }
    settings s;
    const char *subject;
    TRY(arguments_parse(words, c->groups, &s, &subject));
    if (!is_shared(c))
        return c->run(subject, &s);
    TRY(ranks_match("the method or workload", subject ? subject : "not set"));
    TRY(settings_match_leader(&s));
    return c->run(subject, &s);
}

static plait_status dispatch(char *const *words)
{
    size_t position;
    TRY(ranks_join());
    TRY(ranks_match("the version", plait_version()));
    TRY(ranks_match("the command", words[0]));
    const bool help = asks_for_help(words[0]) || strcmp(words[0], "help") == 0;
    if (help && words[1]) {
        TRY(names_find("command", words[1], command_name, &position));
        if (ranks_leading())
            print_help(&commands[position], words[2] ? words[2] : "");
    } else if (help) {
        if (ranks_leading())
            print_overview(stdout);
    } else if (strcmp(words[0], "--version") == 0) {
        if (ranks_leading())
            printf("plait %s\n", plait_version());
    } else {
        TRY(names_find("command", words[0], command_name, &position));
        TRY(run_command(&commands[position], words + 1));
    }
    return fflush(stdout) == 0 && !ferror(stdout) ? PLAIT_OK : fail_on_file("write", "the output");
}

/* Whether the cure is to change a setting, and not a file or the machine. */
static bool is_usage_error(plait_status status)
{
    static const plait_status causes[] = {
        PLAIT_E_ARGUMENT,       PLAIT_E_BATCH,          PLAIT_E_TEMPERATURE, PLAIT_E_MOMENTUM,
        PLAIT_E_CROP_COUNT,     PLAIT_E_PROJECTION_DIM, PLAIT_E_MASK_RATIO,  PLAIT_E_LOSS_WEIGHT,
        PLAIT_E_QUEUE_CAPACITY, PLAIT_E_PROTOTYPES,     PLAIT_E_PATCH_SIZE,  PLAIT_E_EMBED_DIM,
        PLAIT_E_HEAD_COUNT,     PLAIT_E_HEAD_SPLIT};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (status == causes[i])
            return true;
    return false;
}

static int exit_code(plait_status status)
{
    if (status == PLAIT_E_CANCELLED && stop_signal())
        return EXIT_SIGNAL + stop_signal();
    return status == PLAIT_OK ? EXIT_SUCCESS : is_usage_error(status) ? EXIT_USAGE : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const plait_status status = ranks_settle(dispatch(argv + 1));
    fflush(stdout);
    if (status != PLAIT_OK && ranks_leading())
        fprintf(stderr, "plait: %s: %s\n", plait_status_name(status), plait_last_error());
    const int code = ranks_greatest(exit_code(status)); /* a signal may have reached only one */
    ranks_leave();
    return code;
}
