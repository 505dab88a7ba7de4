#include "ops/boxes/assignment.h"

enum { FREE = -1 };

assignment carve_assignment(carver *memory, int64_t rows, int64_t columns)
{
    assignment a = {.costs = carve(memory, rows * columns, sizeof *a.costs)};
    a.column_of = carve(memory, rows, sizeof *a.column_of);
    a.row_of = carve(memory, columns, sizeof *a.row_of);
    a.row_prices = carve(memory, rows, sizeof *a.row_prices);
    a.column_prices = carve(memory, columns, sizeof *a.column_prices);
    a.distances = carve(memory, columns, sizeof *a.distances);
    a.reached_from = carve(memory, columns, sizeof *a.reached_from);
    a.unreached = carve(memory, columns, sizeof *a.unreached);
    return a;
}

static double cost(const assignment *a, int32_t row, int32_t column)
{
    return a->costs[(int64_t)row * a->columns + column];
}

static void pair(const assignment *a, int32_t row, int32_t column)
{
    a->column_of[row] = column;
    a->row_of[column] = row;
}

/* So that no sum of costs overflows. Scaling by a power of two changes no decision. */
static void shrink_huge_costs(const assignment *a)
{
    const int64_t count = (int64_t)a->rows * a->columns;
    bool huge = false;
    for (int64_t i = 0; i < count; i++)
        huge |= fabs(a->costs[i]) > 0x1p960;
    for (int64_t i = 0; huge && i < count; i++)
        a->costs[i] *= 0x1p-64;
}

static void start(const assignment *a)
{
    shrink_huge_costs(a);
    for (int32_t row = 0; row < a->rows; row++)
        a->column_of[row] = FREE, a->row_prices[row] = 0;
    for (int32_t column = 0; column < a->columns; column++)
        a->row_of[column] = FREE, a->column_prices[column] = 0;
}

/* ---- The Hungarian method, by shortest augmenting paths ----
 *
 * A cost less its row's and its column's price is never negative, and is 0 for a pair. So
 * Dijkstra's search finds the cheapest way to bring in one more row.
 */

/* Goes on from `row`, which lies at `distance`. Moves the nearest of the `count` unreached columns
 * to the end of their list, and gives it. Of equally near ones, a free one ends the search. */
static int32_t reach_column(const assignment *a, int32_t row, double distance, int32_t count)
{
    const double base = distance - a->row_prices[row];
    double least = INFINITY;
    int32_t nearest = 0;
    for (int32_t i = 0; i < count; i++) {
        const int32_t column = a->unreached[i];
        const double through = base + cost(a, row, column) - a->column_prices[column];
        if (through < a->distances[column])
            a->distances[column] = through, a->reached_from[column] = row;
        const double here = a->distances[column];
        if (here < least || (here == least && a->row_of[column] == FREE))
            least = here, nearest = i;
    }
    const int32_t column = a->unreached[nearest];
    a->unreached[nearest] = a->unreached[count - 1];
    return a->unreached[count - 1] = column;
}

/* Gives the nearest free column, and reprices so that the way to it costs nothing. */
static int32_t find_path(const assignment *a, int32_t new_row)
{
    for (int32_t column = 0; column < a->columns; column++)
        a->distances[column] = INFINITY, a->unreached[column] = column;
    int32_t count = a->columns, end = reach_column(a, new_row, 0, count--);
    while (a->row_of[end] != FREE)
        end = reach_column(a, a->row_of[end], a->distances[end], count--);

    a->row_prices[new_row] += a->distances[end];
    for (int32_t i = count + 1; i < a->columns; i++) {
        const int32_t column = a->unreached[i];
        const double slack = a->distances[end] - a->distances[column];
        a->row_prices[a->row_of[column]] += slack;
        a->column_prices[column] -= slack;
    }
    return end;
}

void assign_exactly(const assignment *a)
{
    start(a);
    for (int32_t new_row = 0; new_row < a->rows; new_row++)
        for (int32_t column = find_path(a, new_row); column != FREE;) {
            const int32_t row = a->reached_from[column], given_up = a->column_of[row];
            pair(a, row, column);
            column = given_up;
        }
}

/* ---- Greedily ---- */

static int32_t cheapest_free_column(const assignment *a, int32_t row)
{
    int32_t best = FREE;
    for (int32_t column = 0; column < a->columns; column++)
        if (a->row_of[column] == FREE &&
            (best == FREE || cost(a, row, column) < cost(a, row, best)))
            best = column;
    return best;
}

static void pair_cheapest_first(const assignment *a)
{
    int32_t *wanted = a->reached_from; /* by row: a column, looked for again once it is taken */
    for (int32_t round = 0; round < a->rows; round++) {
        int32_t best = FREE;
        for (int32_t row = 0; row < a->rows; row++) {
            if (a->column_of[row] != FREE)
                continue;
            if (round == 0 || a->row_of[wanted[row]] != FREE)
                wanted[row] = cheapest_free_column(a, row);
            if (best == FREE || cost(a, row, wanted[row]) < cost(a, best, wanted[best]))
                best = row;
        }
        pair(a, best, wanted[best]);
    }
}

/* Gives `row` the column, and its holder the row's, if that lowers the total. */
static bool try_swap(const assignment *a, int32_t row, int32_t column)
{
    const int32_t own = a->column_of[row], holder = a->row_of[column];
    const double before = cost(a, row, own) + (holder == FREE ? 0 : cost(a, holder, column));
    const double after = cost(a, row, column) + (holder == FREE ? 0 : cost(a, holder, own));
    if (after >= before)
        return false;
    a->row_of[own] = FREE;
    if (holder != FREE)
        pair(a, holder, own);
    pair(a, row, column);
    return true;
}

void assign_greedily(const assignment *a)
{
    start(a);
    pair_cheapest_first(a);
    for (bool swapped = true; swapped;) {
        swapped = false;
        for (int32_t row = 0; row < a->rows; row++)
            for (int32_t column = 0; column < a->columns; column++)
                swapped |= try_swap(a, row, column);
    }
}
