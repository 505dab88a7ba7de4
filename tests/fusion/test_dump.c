#include <jansson.h>
#include <string.h>

#include "fusion/dump.h"
#include "plait/plait.h"
#include "tests/support/check.h"

#define FOR_EACH(item, array)                                                                      \
    for (size_t item##_at = 0; ((item) = json_array_get(array, item##_at)); item##_at++)

/* A layer with this name, trained with momentum, under a head. */
static plait_plan *planned(const char *name, const plait_compile_options *options)
{
    plait_graph *g = plait_graph_new();
    const plait_scope layer = plait_scope_new(g, name);
    const plait_tensor x = plait_input(g, name, PLAIT_F32, PLAIT_SHAPE(64, 48));
    const plait_state_options *learned = PLAIT_STATE(.parameter = true);
    const plait_tensor w = plait_state(layer, "w", PLAIT_F32, PLAIT_SHAPE(48, 32), learned);
    const plait_tensor hidden = plait_tanh(plait_matmul(x, w));
    const plait_tensor head =
        plait_state(plait_scope_new(g, "head"), "w", PLAIT_F32, PLAIT_SHAPE(32, 16), learned);
    const plait_tensor loss = plait_variance(plait_matmul(hidden, head), PLAIT_ALL_AXES);
    plait_tensor dw;
    plait_grad(loss, &w, 1, &dw);
    plait_assign(w, plait_sub(w, dw));
    plait_output(loss, name);
    plait_plan *compiled;
    assert_ok(plait_compile(g, NULL, options, &compiled));
    plait_graph_free(g);
    return compiled;
}

static const char *dumped(plait_plan *compiled, plait_format format)
{
    const char *result;
    assert_ok(plait_plan_dump(compiled, format, &result));
    assert_true(is_utf8(result));
    return result;
}

static json_t *parsed(plait_plan *compiled)
{
    json_error_t error;
    json_t *root = json_loads(dumped(compiled, PLAIT_FORMAT_JSON), JSON_REJECT_DUPLICATES, &error);
    if (!root)
        fail_with("line %d: %s", error.line, error.text);
    return root;
}

static json_t *field(const json_t *object, const char *key)
{
    json_t *found = json_object_get(object, key);
    if (!found)
        fail_with("there is no \"%s\"", key);
    return found;
}

static int64_t number(const json_t *object, const char *key)
{
    assert_true(json_is_integer(field(object, key)));
    return json_integer_value(field(object, key));
}

static bool says(const json_t *object, const char *key, const char *expected)
{
    return strcmp(json_string_value(field(object, key)), expected) == 0;
}

/* ---- What they say ---- */

TEST(the_totals_are_the_sum_of_the_kernels)
{
    const char *const devices[] = {"cpu", "sm_90"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        plait_plan *compiled = planned("layer", PLAIT_COMPILE(.device = devices[i]));
        json_t *root = parsed(compiled), *item;
        const json_t *before = field(root, "unfused"), *after = field(root, "fused");
        int64_t bytes = 0, flops = 0;
        FOR_EACH (item, field(root, "kernels")) {
            bytes += number(item, "bytes");
            flops += number(item, "flops");
        }
        assert_true(says(root, "target", devices[i]));
        assert_int_equal(number(after, "kernels"), json_array_size(field(root, "kernels")));
        assert_int_equal(number(after, "bytes"), bytes);
        assert_int_equal(number(after, "flops"), flops);
        const int64_t products = 2 * 2 * 64 * (48 * 32 + 32 * 16);
        assert_in_range(flops, products, 2 * products);
        assert_true(number(after, "kernels") < number(before, "kernels"));
        assert_true(number(after, "bytes") < number(before, "bytes"));
        json_decref(root);
        plait_plan_free(compiled);
    }
}

/* Each temporary that the call reads is live then, and has a reason for being apart. */
static int check_reads(const json_t *root, const json_t *call, int64_t launch)
{
    const json_t *id, *refusal;
    int temporaries = 0;
    FOR_EACH (id, field(call, "reads")) {
        const json_t *b = json_array_get(field(root, "buffers"), (size_t)json_integer_value(id));
        if (!says(b, "kind", "temporary"))
            continue;
        assert_in_range(launch, number(b, "first") + 1, number(b, "last"));
        assert_true(number(b, "offset") + number(b, "bytes") <= number(root, "arena_bytes"));
        bool explained = false;
        FOR_EACH (refusal, field(call, "apart"))
            explained |=
                number(refusal, "buffer") == number(b, "id") && !says(refusal, "reason", "none");
        assert_true(explained);
        temporaries++;
    }
    return temporaries;
}

TEST(every_temporary_has_a_place_a_lifetime_and_a_reason)
{
    for (int fuse = 0; fuse < 2; fuse++) {
        plait_plan *compiled = planned("layer", PLAIT_COMPILE(.fuse = fuse));
        json_t *root = parsed(compiled), *launch, *call;
        int temporaries = 0;
        FOR_EACH (launch, field(root, "kernels"))
            FOR_EACH (call, field(launch, "calls"))
                temporaries += check_reads(root, call, number(launch, "id"));
        assert_true(temporaries >= 3);
        json_decref(root);
        plait_plan_free(compiled);
    }
}

TEST(people_are_shown_nodes_reasons_and_totals)
{
    plait_plan *compiled = planned("layer", NULL);
    const char *words[] = {"contract [64,48] by [48,32]",
                           "matmul, tanh",
                           "fore fusion",
                           "fter fusion",
                           "kFLOP",
                           "update",
                           apart_reasons[APART_OPERAND].explanation};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        assert_contains(dumped(compiled, PLAIT_FORMAT_TEXT), words[i]);
        assert_contains(dumped(compiled, PLAIT_FORMAT_DOT), words[i]);
    }
    assert_contains(dumped(compiled, PLAIT_FORMAT_TEXT), "layer (backward): ");
    assert_contains(dumped(compiled, PLAIT_FORMAT_DOT), "k0 -> k1");
    plait_plan_free(compiled);
}

TEST(streams_are_shown_where_there_are_several)
{
    plait_plan *single = planned("layer", NULL);
    assert_null(strstr(dumped(single, PLAIT_FORMAT_TEXT), "stream"));
    assert_null(strstr(dumped(single, PLAIT_FORMAT_DOT), "stream"));
    plait_plan_free(single);

    plait_plan *compiled = planned("layer", PLAIT_COMPILE(.device = "sm_90", .fuse = false));
    json_t *root = parsed(compiled), *launch, *earlier, *launches = field(root, "kernels");
    assert_true(number(root, "streams") > 1 && number(root, "events") > 0);
    FOR_EACH (launch, launches) {
        assert_in_range(number(launch, "stream"), 0, number(root, "streams") - 1);
        FOR_EACH (earlier, field(launch, "waits")) {
            const json_t *other = json_array_get(launches, (size_t)json_integer_value(earlier));
            assert_in_range(number(other, "event"), 0, number(root, "events") - 1);
        }
    }
    const char *const words[] = {"stream 1", ", after k", ", event 0"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        assert_contains(dumped(compiled, PLAIT_FORMAT_TEXT), words[i]);
        assert_contains(dumped(compiled, PLAIT_FORMAT_DOT), words[i]);
    }
    json_decref(root);
    plait_plan_free(compiled);
}

TEST(quantities_have_three_digits)
{
    arena memory = {0};
    const dump d = {.memory = &memory};
    assert_string_equal(dump_bytes(&d, 999), "999 B");
    assert_string_equal(dump_bytes(&d, 1536), "1.50 KiB");
    assert_string_equal(dump_bytes(&d, 1023 << 10), "1.00 MiB");
    assert_string_equal(dump_flops(&d, 12345678), "12.3 MFLOP");
    assert_string_equal(dump_flops(&d, 99960), "100 kFLOP");
    assert_string_equal(dump_flops(&d, INT64_MAX), "9223372 TFLOP");
    arena_free(&memory);
}

TEST(an_empty_plan_can_be_dumped)
{
    plait_graph *g = plait_graph_new();
    plait_plan *compiled;
    assert_ok(plait_compile(g, NULL, NULL, &compiled));
    json_t *root = parsed(compiled);
    assert_int_equal(json_array_size(field(root, "kernels")), 0);
    assert_contains(dumped(compiled, PLAIT_FORMAT_TEXT), "0 kernels");
    assert_contains(dumped(compiled, PLAIT_FORMAT_DOT), "0 kernels");
    json_decref(root);
    plait_plan_free(compiled);
    plait_graph_free(g);
}

/* ---- Names stay text ---- */

static const struct {
    const char *name;
    const char *in_text, *in_svg;
} awkward[] = {
    {"a\"]; k0 -> z [x=\"", "a\"]; k0 -> z [x=\"", "a&quot;]; k0 &#45;&gt; z [x=&quot;"},
    {"</td><img src='x'/>", "</td><img src='x'/>", "&lt;/td&gt;&lt;img src=&#39;x&#39;/&gt;"},
    {"&lt;&bad;&#0;]]>", "&lt;&bad;&#0;]]>", "&amp;lt;&amp;bad;&amp;#0;]]&gt;"},
    {"\\N\\G%s%n\\", "\\\\N\\\\G%s%n\\\\", "\\\\N\\\\G%s%n\\\\"},
    {"a\nb\x1b[2J\x7f", "a\\nb\\x1b[2J\\x7f", "a\\nb\\x1b[2J\\x7f"},
    {"\xc2\x9b\xef\xbf\xbf\xe5\xb1\xa4", "\\u009b\\uffff\xe5\xb1\xa4",
     "\\u009b\\uffff\xe5\xb1\xa4"},
};

TEST(names_stay_text_in_json_and_on_a_terminal)
{
    for (size_t i = 0; i < COUNT_OF(awkward); i++) {
        plait_plan *compiled = planned(awkward[i].name, NULL);
        json_t *root = parsed(compiled);
        const json_t *first = json_array_get(field(root, "kernels"), 0);
        assert_true(says(json_array_get(field(first, "nodes"), 0), "scope", awkward[i].name));
        const char *listing = dumped(compiled, PLAIT_FORMAT_TEXT);
        assert_contains(listing, awkward[i].in_text);
        assert_null(strpbrk(listing, "\x1b\x7f\x9b"));
        json_decref(root);
        plait_plan_free(compiled);
    }
}

/* Graphviz draws a box for each kernel, and shows `words`. */
static void assert_drawn(const char *name, const char *words)
{
    plait_plan *compiled = planned(name, NULL);
    json_t *root = parsed(compiled);
    const char *picture = dumped(compiled, PLAIT_FORMAT_SVG);
    assert_contains(picture, words);
    assert_int_equal(occurrences(picture, "class=\"node\""),
                     json_array_size(field(root, "kernels")));
    json_decref(root);
    plait_plan_free(compiled);
}

TEST(names_stay_text_in_a_picture)
{
    require_tool("dot");
    for (size_t i = 0; i < COUNT_OF(awkward); i++)
        assert_drawn(awkward[i].name, awkward[i].in_svg);

    char long_name[PLAIT_MAX_NAME] = "x";
    for (int at = 1; at < 1000; at += 3)
        memcpy(long_name + at, "\xe2\x82\xac", sizeof "\xe2\x82\xac");
    assert_drawn(long_name, "\xe2\x82\xac...: ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_totals_are_the_sum_of_the_kernels),
        cmocka_unit_test(every_temporary_has_a_place_a_lifetime_and_a_reason),
        cmocka_unit_test(people_are_shown_nodes_reasons_and_totals),
        cmocka_unit_test(streams_are_shown_where_there_are_several),
        cmocka_unit_test(quantities_have_three_digits),
        cmocka_unit_test(an_empty_plan_can_be_dumped),
        cmocka_unit_test(names_stay_text_in_json_and_on_a_terminal),
        cmocka_unit_test(names_stay_text_in_a_picture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
