#include "train/check/step.h"

#include "plait/tensor.h"
#include "train/run.h"
#include "train/settings/arguments.h"
#include "train/settings/own.h"
#include "train/support.h"

enum { EPOCH_STEPS = 4, STEPS = 10 };

plait_status step_shrink(settings *s)
{
    /* The momentum is low so that a wrong average shows. In a smaller batch, BatchNorm magnifies
     * f32's rounding past the tolerance. */
    static char *const words[] = {
        "batch=8",      "height=16",    "width=16", "classes=5", "embed_dim=16",
        "depth=2",      "heads=2",      "patch=4",  "hidden=16", "projection=16",
        "local_crop=8", "momentum=0.5", NULL};
    static char *const text_words[] = {"context=6", "text_width=16", "text_depth=2", "text_heads=2",
                                       NULL};
    settings tiny;
    const char *subject;
    TRY(arguments_parse(words, KEYS_STEP | KEYS_SHAPE, &tiny, &subject));
    settings_inherit(s, &tiny, KEYS_STEP | KEYS_SHAPE);
    if (s->recipe.method && run_method(s).captioned) {
        TRY(arguments_parse(text_words, KEYS_OWN, &tiny, &subject));
        settings_inherit(s, &tiny, KEYS_OWN);
    }
    s->recipe.image_count = EPOCH_STEPS * s->recipe.batch;
    TRY(settings_default_recipe(s));
    s->recipe.steps = STEPS;
    return PLAIT_OK;
}

/* Every update waits for the flag that says that the loss is finite. This count shows whether the
 * flag was right, so that a wrong loss does not cast doubt on them all. It is no scalar, which
 * would join the loss's kernel. */
static void count_commits(specimen *s)
{
    const plait_tensor count =
        plait_state(specimen_stage(s, "commits"), "count", PLAIT_I32, PLAIT_SHAPE(3), NULL);
    plait_assign(count, plait_shift(count, 1));
}

static void note_input(specimen *s, specimen_tensor input, int64_t above_all)
{
    specimen_note_input(s, (specimen_input){.is = input, .high = (double)above_all});
}

void step_build(specimen *s, plait_recipe recipe)
{
    const plait_recipe *r = &recipe;
    recipe.precision = s->precision;
    plait_recipe_step(s->graph, r);
    count_commits(s);
    plait_method_info info = {.size = sizeof info};
    if (plait_graph_status(s->graph) || plait_method_describe(r->method, &info))
        return;
    const plait_shape shape = PLAIT_SHAPE(r->batch, r->channels, r->height, r->width);
    note_input(s, (specimen_tensor){"images", PLAIT_U8, shape}, 256);
    if (info.labelled)
        note_input(s, (specimen_tensor){"labels", PLAIT_I32, PLAIT_SHAPE(r->batch)}, r->classes);
    if (info.indexed)
        note_input(s, (specimen_tensor){"indices", PLAIT_I64, PLAIT_SHAPE(r->batch)},
                   r->image_count);
    if (info.captioned)
        note_input(
            s,
            (specimen_tensor){"tokens", PLAIT_I32, PLAIT_SHAPE(r->batch, own_whole(r, "context"))},
            own_whole(r, "vocabulary"));
    specimen_note_output(s, (specimen_tensor){"loss", PLAIT_F64, PLAIT_SCALAR});
}
