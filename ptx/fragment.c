/* Fragments: where a lane's elements are, how they are read from a panel, and mma.sync. */
#include "ptx/fragment.h"

enum { MATRIX_ROWS = 8 }; /* a word holds a lane's share of a matrix of 8 rows of 16 bytes */

static index_id lane_of(emitter *e)
{
    return ptx_bind(e, ptx_lane(e->b), PTX_WARP);
}

/* ---- Sums ---- */

part *part_of_fragments(emitter *e, fragment_runs rows, fragment_runs columns)
{
    part *p = ARENA_NEW(e->memory, part, 1);
    p->rows = 2 * rows.count;
    p->columns = 4 * columns.count;
    index_id row = lane_of(e);
    const index_id column = ptx_join(e, ptx_take_digit(e, &row, LANES_OF_ROW), 2, columns.first);
    row = ptx_join(e, row, 1, rows.first);
    for (int i = 0; i < p->rows; i++)
        p->row[i] = index_offset(e->indices, row, i / 2 * rows.step + i % 2 * MATRIX_ROWS);
    for (int j = 0; j < p->columns; j++)
        p->column[j] = index_offset(e->indices, column,
                                    j / 4 * columns.step + j / 2 % 2 * FRAGMENT_COLUMNS + j % 2);
    return p;
}

void fragment_sums(const part *p, int i, int j, reg *sums)
{
    for (int word = 0; word < FRAGMENT_WORDS; word++)
        sums[word] = p->sums[2 * i + word / 2][2 * j + word % 2];
}

void fragment_from_part(emitter *e, const part *p, int i, int step, reg *words)
{
    for (int word = 0; word < FRAGMENT_WORDS; word++) {
        const reg *row = p->sums[2 * i + word % 2];
        const int half = 2 * step + word / 2;
        words[word] = ptx_in_register(e->b, row->type == PLAIT_TF32
                                                ? row[half]
                                                : ptx_pack(e->b, row[2 * half], row[2 * half + 1]));
    }
}

/* ---- Operands ---- */

int step_depth(plait_dtype dtype)
{
    return STEP_BYTES / (int)plait_dtype_size(dtype);
}

/* Each lane names one row of one of the four matrices. */
static void read_matrices(const fragment_source *s, index_id position, index_id k, reg *words)
{
    const panel *p = s->panel;
    emitter *e = p->e;
    index_id high = lane_of(e);
    const index_id row = ptx_take_digit(e, &high, MATRIX_ROWS), low = ptx_take_digit(e, &high, 2);
    position = ptx_join(e, s->right ? high : low, MATRIX_ROWS, position);
    k = ptx_join(e, s->right ? low : high, step_depth(p->dtype) / 2, k);
    index_id *line = p->along_k ? &position : &k;
    *line = ptx_join(e, row, 1, *line);

    const ptx_address from = panel_address(p, s->base, s->stage, position, k);
    for (int word = 0; word < FRAGMENT_WORDS; word++)
        words[word] = ptx_fresh(e->b, PLAIT_I32);
    ptx_require(e->b, 65);
    ptx_emit(e->b, ptx_truth(true), "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 %v, %a",
             p->along_k ? "" : ".trans", FRAGMENT_WORDS, words, from);
}

/* For tf32, which ldmatrix can neither transpose nor take in pairs. */
static void read_words(const fragment_source *s, index_id position, index_id k, reg *words)
{
    const panel *p = s->panel;
    emitter *e = p->e;
    index_id row = lane_of(e);
    k = ptx_join(e, ptx_take_digit(e, &row, LANES_OF_ROW), p->paired ? 2 : 1, k);
    position = ptx_join(e, row, 1, position);
    const int count = p->along_k ? 2 : 1;
    for (int word = 0; word < FRAGMENT_WORDS; word += count) {
        const int down = s->right ? word / 2 : word % 2, deep = s->right ? word % 2 : word / 2;
        const ptx_address from = panel_address(
            p, s->base, s->stage, index_offset(e->indices, position, down * MATRIX_ROWS),
            index_offset(e->indices, k, deep * (p->paired ? 1 : LANES_OF_ROW)));
        ptx_load(e->b, from, PLAIT_I32, ptx_truth(true), count, &words[word]);
    }
}

void fragments_read(const fragment_source *s, int step, fragments *out)
{
    const panel *p = s->panel;
    index_pool *pool = p->e->indices;
    const bool whole = p->dtype != PLAIT_TF32 || (p->along_k && !p->paired);
    out->count = s->runs.count;
    for (int i = 0; i < out->count; i++)
        (whole ? read_matrices : read_words)(s, index_offset(pool, s->runs.first, i * s->runs.step),
                                             index_constant(pool, step * step_depth(p->dtype)),
                                             out->words[i]);
}

void fragments_carry(emitter *e, fragments *f)
{
    for (int i = 0; i < f->count; i++)
        for (int word = 0; word < FRAGMENT_WORDS; word++)
            f->words[i][word] = ptx_variable(e->b, f->words[i][word]);
}

void fragments_assign(emitter *e, const fragments *variables, const fragments *f)
{
    for (int i = 0; i < f->count; i++)
        for (int word = 0; word < FRAGMENT_WORDS; word++)
            ptx_assign(e->b, variables->words[i][word], f->words[i][word]);
}

/* ---- Multiplying ---- */

bool fragments_take(const emitter *e, plait_dtype dtype)
{
    return dtype == PLAIT_F16 || (is_narrow(dtype) && e->b->sm >= 80);
}

/* sm_75 takes a step in two halves. */
static void multiply(ptx_builder *b, plait_dtype dtype, const reg *sums, const reg *left,
                     const reg *right, int words)
{
    const char *name = plait_dtype_name(dtype);
    ptx_emit(b, ptx_truth(true), "mma.sync.aligned.m16n8k%d.row.col.f32.%s.%s.f32 %v, %v, %v, %v",
             step_depth(dtype) * words / FRAGMENT_WORDS, name, name, FRAGMENT_WORDS, sums, words,
             left, words / 2, right, FRAGMENT_WORDS, sums);
}

void fragments_multiply(emitter *e, plait_dtype dtype, const fragments *left,
                        const fragments *right, const part *p)
{
    const int words = e->b->sm >= 80 ? FRAGMENT_WORDS : FRAGMENT_WORDS / 2;
    for (int first = 0; first < FRAGMENT_WORDS; first += words) {
        for (int j = 0; j < 2 * right->count; j++) {
            for (int turn = 0; turn < left->count; turn++) {
                /* To and fro, so that neighbours always share an operand. */
                const int i = j % 2 ? left->count - 1 - turn : turn;
                reg sums[FRAGMENT_WORDS];
                fragment_sums(p, i, j, sums);
                multiply(e->b, dtype, sums, &left->words[i][first],
                         &right->words[j / 2][j % 2 * 2 + first / 2], words);
            }
        }
    }
}
