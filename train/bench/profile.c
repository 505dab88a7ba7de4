#include "train/bench/profile.h"

#include <math.h>

#include "train/bench/ceilings.h"
#include "train/support.h"

static double number_of(const json_t *kernel, const char *name)
{
    return json_number_value(json_object_get(kernel, name));
}

static const char *text_of(const json_t *kernel, const char *name)
{
    return json_string_value(json_object_get(kernel, name));
}

static bool add_floors(json_t *profile, ceilings most)
{
    const json_t *kernels = json_object_get(profile, "kernels");
    int failed = json_object_set_new(
        profile, "ceilings",
        json_pack("{sf sf}", "flops", round(most.flops), "bytes", round(most.bytes)));
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        json_t *kernel = json_array_get(kernels, i);
        const double computing = number_of(kernel, "flops") / most.flops;
        const double moving = number_of(kernel, "bytes") / most.bytes;
        failed |= json_object_set_new(kernel, "floor_seconds", json_real(fmax(computing, moving)));
        failed |= json_object_set_new(kernel, "bound",
                                      json_string(computing > moving ? "flops" : "bytes"));
    }
    return !failed;
}

static void print_times(double seconds, double least)
{
    printf(" %10.1f %10.1f %10.1f", 1e6 * seconds, 1e6 * least, 1e6 * (seconds - least));
}

static void print_table(const json_t *profile, ceilings most)
{
    const json_t *kernels = json_object_get(profile, "kernels");
    double seconds = 0, least = 0;
    printf("\nThe floors are for %.4g GFLOP/s and %.4g GB/s.\n", most.flops / 1e9,
           most.bytes / 1e9);
    printf("%-6s %6s %10s %10s %10s %-5s %-38s %-8s %s\n", "kernel", "share", "mean_us", "floor_us",
           "gap_us", "bound", "shape", "phase", "scope");
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *k = json_array_get(kernels, i);
        printf("k%-5.0f %5.1f%%", number_of(k, "id"), 100 * number_of(k, "share"));
        print_times(number_of(k, "seconds"), number_of(k, "floor_seconds"));
        printf(" %-5s %-38s %-8s %s\n", text_of(k, "bound"), text_of(k, "shape"),
               text_of(k, "phase"), text_of(k, "scope"));
        seconds += number_of(k, "seconds");
        least += number_of(k, "floor_seconds");
    }
    printf("%-13s", "all");
    print_times(seconds, least);
    putchar('\n');
}

plait_status print_profile(const program *p, const settings *s)
{
    const char *text;
    ceilings most;
    TRY(plait_plan_profile(p->plan, PLAIT_FORMAT_JSON, &text));
    TRY(measure_ceilings(p, s, &most));
    json_t *profile = json_loads(text, 0, NULL);
    if (!profile || !add_floors(profile, most)) {
        json_decref(profile);
        return plait_fail(PLAIT_E_MEMORY, "no room for the plan's profile");
    }
    if (s->json)
        return write_json_line(stdout, "the output", profile);
    print_table(profile, most);
    json_decref(profile);
    return PLAIT_OK;
}
