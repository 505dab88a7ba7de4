/* Recipes on images that fill only a part of their canvas. */
#include <string.h>

#include "plait/plait.h"
#include "tests/support/check.h"

enum { COUNT = 2, SIDE = 28, FEATURES = 4 };

static const int32_t sizes[COUNT][2] = {{9, SIDE}, {20, 13}};
static uint8_t images[COUNT][SIDE][SIDE];

#define REFERENCE PLAIT_COMPILE(.device = "reference")

static void paint(uint8_t margin)
{
    memset(images, margin, sizeof images);
    for (int i = 0; i < COUNT; i++)
        for (int y = 0; y < sizes[i][0]; y++)
            for (int x = 0; x < sizes[i][1]; x++)
                images[i][y][x] = (uint8_t)(7 * x + 3 * y + 50 * i);
}

static plait_recipe mixed_recipe(const char *method, const char *backbone)
{
    plait_recipe r = {.size = sizeof r};
    assert_ok(plait_recipe_defaults(method, backbone, PLAIT_TASK(.batch = COUNT), &r));
    r.mixed_sizes = r.expose = true;
    return r;
}

/* The sum of the squares of all that the method's network is shown. */
static double look(const char *method, uint8_t margin)
{
    const plait_recipe r = mixed_recipe(method, NULL);
    plait_graph *graph = plait_graph_new();
    plait_recipe_step(graph, &r);
    const plait_tensor views = plait_find_output(graph, "views");
    const plait_tensor local = plait_find_output(graph, "local_views");
    plait_tensor sum = plait_sum(plait_mul(views, views), PLAIT_ALL_AXES);
    if (plait_valid(local))
        sum = plait_add(
            plait_reshape(sum, PLAIT_SCALAR),
            plait_reshape(plait_sum(plait_mul(local, local), PLAIT_ALL_AXES), PLAIT_SCALAR));
    plait_forget_results(graph);
    plait_output(plait_cast(sum, PLAIT_F64), "sum");

    plait_store *store;
    plait_plan *plan;
    double result;
    paint(margin);
    assert_ok(plait_store_new(0, &store));
    assert_ok(plait_compile(graph, store, REFERENCE, &plan));
    assert_ok(plait_plan_bind(plan, "images", images, sizeof images));
    assert_ok(plait_plan_bind(plan, "sizes", sizes, sizeof sizes));
    assert_ok(plait_plan_step(plan));
    assert_ok(plait_plan_read(plan, "sum", &result, sizeof result));
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(graph);
    return result;
}

/* These cut their views in every way that there is. */
TEST(no_method_sees_the_margin)
{
    static const char *const methods[] = {"byol", "swav", "pixpro", "mae"};
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        assert_near(look(methods[i], 0), look(methods[i], 255), 0);
}

static plait_status read_images(void *context, int64_t first, int64_t count, uint8_t *pixels,
                                int32_t *sides)
{
    if (context)
        return plait_fail(PLAIT_E_IO, "%s", (const char *)context);
    memcpy(pixels, images + first, (size_t)count * sizeof *images);
    memcpy(sides, sizes + first, (size_t)count * sizeof *sizes);
    return PLAIT_OK;
}

TEST(a_source_that_is_read_embeds_as_one_in_memory)
{
    plait_recipe r = mixed_recipe("byol", "mlp");
    r.embed_dim = FEATURES;
    plait_store *store;
    float held[COUNT * FEATURES], read[COUNT * FEATURES];
    assert_ok(plait_store_new(0, &store));
    plait_image_source source = *PLAIT_IMAGE_SOURCE(.count = COUNT, .pixels = (uint8_t *)images);
    assert_status(plait_recipe_embed(&r, store, &source, REFERENCE, held), PLAIT_E_ARGUMENT,
                  "sizes is NULL");
    source.sizes = (const int32_t *)sizes;
    paint(0);
    assert_ok(plait_recipe_embed(&r, store, &source, REFERENCE, held));

    source = *PLAIT_IMAGE_SOURCE(.count = COUNT, .read = read_images);
    paint(255);
    assert_ok(plait_recipe_embed(&r, store, &source, REFERENCE, read));
    assert_memory_equal(read, held, sizeof held);
    assert_memory_not_equal(read, read + FEATURES, FEATURES * sizeof *read);
    source.context = "the disk is gone";
    assert_status(plait_recipe_embed(&r, store, &source, REFERENCE, read), PLAIT_E_IO, "is gone");
    plait_store_free(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_method_sees_the_margin),
        cmocka_unit_test(a_source_that_is_read_embeds_as_one_in_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
