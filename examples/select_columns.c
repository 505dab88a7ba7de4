/* Finds the columns of a table that matter for predicting its last one.
 *
 * Usage: select_columns [TABLE.csv]
 *
 * The file has a line of names, then lines of numbers, separated by commas, semicolons or tabs.
 * Without one, a table is made up in which only x2, x5 and x9 matter. A variable selection network
 * weighs the columns for a small regressor, and the mean weights are printed, largest first. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* for getline, strsep and erand48 */
#endif

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "plait/plait.h"

enum { MAX_COLUMNS = 1024, BATCH = 256, HIDDEN = 32, STEPS = 3000 };

typedef struct {
    char *header;
    const char *separator, *names[MAX_COLUMNS];
    float *cells;
    int64_t rows, room, columns;
} table;

PLAIT_PRINTF(1, 2) static bool complain(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    (void)fputs("select_columns: ", stderr);
    (void)vfprintf(stderr, format, values);
    (void)fputs("\n", stderr);
    va_end(values);
    return false;
}

/* ---- The table ---- */

/* Cuts off the next cell, without its spaces and quotes. Past the last one it is empty. */
static const char *next_cell(const table *t, char **rest)
{
    static const char padding[] = " \t\r\n\"";
    char *cell = strsep(rest, t->separator);
    if (!cell)
        return "";
    cell += strspn(cell, padding);
    for (char *end = cell + strlen(cell); end > cell && strchr(padding, end[-1]);)
        *--end = '\0';
    return cell;
}

static bool is_blank(const char *text)
{
    return !text || !text[strspn(text, " \t\r\n\",;")];
}

static bool name_columns(table *t, const char *line)
{
    t->separator = strchr(line, '\t') ? "\t" : strchr(line, ';') ? ";" : ",";
    char *rest = t->header = strdup(line);
    while (!is_blank(rest) && t->columns < MAX_COLUMNS)
        t->names[t->columns++] = next_cell(t, &rest);
    return (t->columns >= 2 && is_blank(rest)) ||
           complain("line 1 must name from 2 to %d columns", MAX_COLUMNS);
}

/* NULL if memory runs out. */
static float *add_row(table *t)
{
    if (t->rows == t->room) {
        t->room = 2 * t->room + BATCH;
        float *cells = reallocarray(t->cells, (size_t)(t->room * t->columns), sizeof *cells);
        if (!cells) {
            complain("out of memory");
            return NULL;
        }
        t->cells = cells;
    }
    return t->cells + t->rows++ * t->columns;
}

static bool parse_row(table *t, char *rest, long line)
{
    float *row = add_row(t);
    if (!row)
        return false;
    for (int64_t column = 0; column < t->columns; column++) {
        const char *cell = next_cell(t, &rest);
        char *end;
        row[column] = strtof(cell, &end);
        if (end == cell || *end || !isfinite(row[column]))
            return complain("line %ld: %s is \"%s\", but must be a finite number", line,
                            t->names[column], cell);
    }
    return is_blank(rest) || complain("line %ld has more cells than line 1 has names", line);
}

static bool read_table(table *t, const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return complain("%s: %s", path, strerror(errno));
    char *text = NULL;
    size_t room = 0;
    bool good = true;
    for (long line = 1; good && getline(&text, &room, file) > 0; line++) {
        if (line == 1)
            good = name_columns(t, text + (strncmp(text, "\xEF\xBB\xBF", 3) ? 0 : 3));
        else if (!is_blank(text))
            good = parse_row(t, text, line);
    }
    free(text);
    (void)fclose(file);
    return good && (t->rows >= 2 || complain("the table needs at least 2 rows"));
}

static bool make_up_table(table *t)
{
    unsigned short seed[3] = {1, 2, 3};
    if (!name_columns(t, "x0,x1,x2,x3,x4,x5,x6,x7,x8,x9,x10,x11,y"))
        return false;
    while (t->rows < 4096) {
        float *x = add_row(t);
        if (!x)
            return false;
        for (int64_t column = 0; column < t->columns; column++)
            x[column] = (float)(2 * erand48(seed) - 1);
        x[12] = x[2] + sinf(2 * x[5]) - 2 * x[9] * x[9] + 0.1F * x[12];
    }
    return true;
}

/* To mean 0 and variance 1, so that a column's weight does not depend on its unit. */
static void standardise(table *t, int64_t column)
{
    float *x = t->cells + column;
    double mean = 0, variance = 0;
    for (int64_t row = 0; row < t->rows; row++)
        mean += x[row * t->columns] / (double)t->rows;
    for (int64_t row = 0; row < t->rows; row++)
        variance += pow(x[row * t->columns] - mean, 2) / (double)t->rows;
    for (int64_t row = 0; row < t->rows; row++)
        x[row * t->columns] = (float)((x[row * t->columns] - mean) / sqrt(variance + 1e-30));
}

/* ---- The network ---- */

static plait_tensor draw_batch(plait_tensor all)
{
    plait_tensor u = plait_random_uniform(plait_scope_new(all.graph, "batch"), PLAIT_F64,
                                          plait_batch_index(all.graph, BATCH));
    plait_tensor picks = plait_cast(plait_scale(u, (double)plait_dim(all, 0)), PLAIT_I64);
    return plait_gather(all, 0, plait_reshape(picks, PLAIT_SHAPE(BATCH, 1)));
}

/* The rows are read where they lie: the target, in the last column, is past the variables. Weight
 * decay keeps the regressor from making up for a column that is given little weight. */
static void declare_step(plait_graph *g, const table *t)
{
    const int64_t variables = t->columns - 1;
    plait_tensor rows =
        draw_batch(plait_input(g, "table", PLAIT_F32, PLAIT_SHAPE(t->rows, t->columns)));
    plait_selected s =
        plait_variable_selection(plait_scope_new(g, "select"), rows, variables, NULL);
    plait_tensor guess = plait_head(plait_scope_new(g, "regressor"), s.selected, HIDDEN, 1,
                                    PLAIT_HEAD(.batch_norm = false));
    plait_tensor error = plait_sub(guess, plait_slice(rows, 1, variables, t->columns, 1));
    plait_tensor loss = plait_batch_mean(plait_mul(error, error), PLAIT_ALL_AXES);
    plait_minimize(loss, PLAIT_ADAMW(.lr = 1e-2, .weight_decay = 0.3));
    plait_output(loss, "loss");
    plait_output(plait_batch_mean(s.weights, PLAIT_AXES(0)), "weights");
}

static bool train(const table *t, float *loss, float *weights)
{
    plait_graph *g = plait_graph_new();
    declare_step(g, t);
    plait_store *store = NULL;
    plait_plan *plan = NULL;
    const size_t row_bytes = (size_t)t->columns * sizeof *t->cells;
    bool failed = plait_store_new(0, &store) || plait_compile(g, store, NULL, &plan) ||
                  plait_plan_bind_fixed(plan, "table", t->cells, (size_t)t->rows * row_bytes);
    for (int step = 0; step < STEPS && !failed; step++)
        failed = plait_plan_step(plan);
    failed = failed || plait_plan_read(plan, "loss", loss, sizeof *loss) ||
             plait_plan_read(plan, "weights", weights, row_bytes - sizeof *weights);
    if (failed)
        complain("%s", plait_last_error());
    plait_plan_free(plan);
    plait_store_free(store);
    plait_graph_free(g);
    return !failed;
}

/* A column matters if it gets more than an even share. */
static void report(const table *t, float loss, float *weights)
{
    const int64_t variables = t->columns - 1;
    printf("%.0f%% of the variance of %s is explained\n", 100 * (1 - (double)loss),
           t->names[variables]);
    for (int64_t place = 0; place < variables; place++) {
        int64_t best = 0;
        for (int64_t column = 1; column < variables; column++)
            best = weights[column] > weights[best] ? column : best;
        printf("%.3f  %s%s\n", (double)weights[best], t->names[best],
               weights[best] * (float)variables > 1 ? "  matters" : "");
        weights[best] = -1;
    }
}

int main(int argc, char **argv)
{
    table t = {0};
    float loss, weights[MAX_COLUMNS];
    bool good = argc > 2    ? complain("usage: select_columns [TABLE.csv]")
                : argc == 2 ? read_table(&t, argv[1])
                            : make_up_table(&t);
    for (int64_t column = 0; good && column < t.columns; column++)
        standardise(&t, column);
    good = good && train(&t, &loss, weights);
    if (good)
        report(&t, loss, weights);
    free(t.cells);
    free(t.header);
    return !good;
}
