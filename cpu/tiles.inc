
/* ---- The inside of every contraction ---- */

/* Without the instruction, a fused multiply-add is a slow library call. */
#if defined(ISA_avx2) || defined(ISA_avx512) || defined(__ARM_FEATURE_FMA)
#define MULTIPLY_ADD(V, a, b, c) fma_##V(a, b, c)
#else
#define MULTIPLY_ADD(V, a, b, c) (a * b + c)
#endif

/* Compiled once, and for no caller in particular, so its registers are always used alike. */
#define APART static __attribute__((noinline, noipa, unused))
#define UNROLLED(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < count; i++)

/* A tile of ROWS by VECTORS registers. Element (i, k) of the left operand is a[i][offsets[k]], so
 * it can be read where it lies, patches of an image too. The right one is a packed panel, with rows
 * `step` apart. Each sum runs through k in order, so no choice of tiles changes a bit of it. */
#define TILE(T, s, ROWS, VECTORS)                                                                  \
    APART void tile_##T##_##ROWS##x##VECTORS(const T *const *a, const i64 *offsets, i64 depth,     \
                                             const T *b, i64 step, T *c, i64 pitch, int resume) {  \
        T##s sums[ROWS][VECTORS], right[VECTORS];                                                  \
        const T *left[ROWS];                                                                       \
        UNROLLED(i, ROWS) left[i] = a[i];                                                          \
        UNROLLED(i, ROWS) UNROLLED(j, VECTORS)                                                     \
            sums[i][j] = resume ? load_##T##s(c + i * pitch + j * LANES_##s) : (T##s){0};          \
        _Pragma("GCC unroll 2") for (i64 k = 0; k < depth; k++, b += step) {                       \
            UNROLLED(j, VECTORS) right[j] = load_##T##s(b + j * LANES_##s);                        \
            UNROLLED(i, ROWS) {                                                                    \
                const T##s x = splat_##T##s(left[i][offsets[k]]);                                  \
                UNROLLED(j, VECTORS) sums[i][j] = MULTIPLY_ADD(T##s, x, right[j], sums[i][j]);     \
            }                                                                                      \
        }                                                                                          \
        __asm__("" : "+r"(c), "+r"(pitch)); /* or gcc spills each address that it loaded from */   \
        UNROLLED(i, ROWS) UNROLLED(j, VECTORS)                                                     \
            store_##T##s(c + i * pitch + j * LANES_##s, sums[i][j]);                               \
    }

#define TILES(T, s, VECTORS)                                                                       \
    TILE(T, s, 1, VECTORS) TILE(T, s, 2, VECTORS) TILE(T, s, 3, VECTORS) TILE(T, s, 4, VECTORS)    \
    TILE(T, s, 5, VECTORS) TILE(T, s, 6, VECTORS) TILE(T, s, 7, VECTORS) TILE(T, s, 8, VECTORS)

TILES(f32, v, 1) TILES(f32, v, 2) TILES(f32, v, 3) TILES(f32, v, 4)
TILES(f64, h, 1) TILES(f64, h, 2) TILES(f64, h, 3) TILES(f64, h, 4)

/* ---- Errands: stretches of memory, a share of which is sent for before each tile ---- */

typedef struct {
    i64 count, done, share;
    const char *at[MOST_ERRANDS];
} errand_list;

INLINE void add_errand(errand_list *list, const void *at)
{
    if (list->count < MOST_ERRANDS)
        list->at[list->count++] = at;
}

INLINE void run_errands(errand_list *list)
{
    const i64 end = least(list->done + list->share, list->count);
    for (i64 n = list->done; n < end; n++)
        UNROLLED(i, ERRAND_BYTES / 64) __builtin_prefetch(list->at[n] + 64 * i, 0, 2);
    list->done = end;
}

/* ---- Transposing: to[k * to_pitch + i] = element k of row i ---- */

typedef f32 quad __attribute__((vector_size(16), aligned(4), may_alias));

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (i32 __attribute__((vector_size(16)))){__VA_ARGS__})
#endif

INLINE void transpose_square_f32(f32 *to, i64 to_pitch, const f32 *const *from, i64 k)
{
    quad x[4];
    UNROLLED(i, 4) x[i] = *(const quad *)(from[i] + k);
    const quad low[] = {SHUFFLE(x[0], x[1], 0, 4, 1, 5), SHUFFLE(x[2], x[3], 0, 4, 1, 5)};
    const quad high[] = {SHUFFLE(x[0], x[1], 2, 6, 3, 7), SHUFFLE(x[2], x[3], 2, 6, 3, 7)};
    *(quad *)to = SHUFFLE(low[0], low[1], 0, 1, 4, 5);
    *(quad *)(to + to_pitch) = SHUFFLE(low[0], low[1], 2, 3, 6, 7);
    *(quad *)(to + 2 * to_pitch) = SHUFFLE(high[0], high[1], 0, 1, 4, 5);
    *(quad *)(to + 3 * to_pitch) = SHUFFLE(high[0], high[1], 2, 3, 6, 7);
}

INLINE void transpose_square_f64(f64 *to, i64 to_pitch, const f64 *const *from, i64 k)
{
    UNROLLED(i, 4) UNROLLED(j, 4) to[j * to_pitch + i] = from[i][k + j];
}

/* ROW is where row i starts. */
#define TRANSPOSE(T, ROW)                                                                          \
    const i64 even_rows = rows & -4, even_depth = depth & -4;                                      \
    for (i64 first = 0; first < even_rows; first += 4) {                                           \
        const T *four[4];                                                                          \
        _Pragma("GCC unroll 4") for (i64 i = first; i < first + 4; i++) four[i - first] = ROW;     \
        for (i64 k = 0; k < even_depth; k += 4)                                                    \
            transpose_square_##T(to + k * to_pitch + first, to_pitch, four, k);                    \
    }                                                                                              \
    for (i64 i = even_depth < depth ? 0 : even_rows; i < rows; i++)                                \
        for (i64 k = i < even_rows ? even_depth : 0; k < depth; k++)                               \
            to[k * to_pitch + i] = (ROW)[k]

#define TRANSPOSES(T)                                                                              \
    APART void transpose_##T(T *to, i64 to_pitch, const T *from, i64 from_pitch, i64 rows,         \
                             i64 depth) { TRANSPOSE(T, from + i * from_pitch); }                   \
    APART void transpose_lines_##T(T *to, i64 to_pitch, const T *const *from, i64 rows,            \
                                   i64 depth) { TRANSPOSE(T, from[i]); }

TRANSPOSES(f32) TRANSPOSES(f64)

/* ---- Rows of an online softmax. Each has room for a whole vector beyond its end. ---- */

#define LOWEST_f32 (-__FLT_MAX__)
#define LOWEST_f64 (-__DBL_MAX__)

/* Two chains hide the latency. */
#define OVER_ROW(T, s, combine, p, count, start)                                                   \
    T##s even = splat_##T##s(start), odd = even;                                                   \
    i64 j = 0;                                                                                     \
    for (; j + 2 * LANES_##s <= count; j += 2 * LANES_##s) {                                       \
        even = combine##_##T##s(even, load_##T##s(p + j));                                         \
        odd = combine##_##T##s(odd, load_##T##s(p + j + LANES_##s));                               \
    }                                                                                              \
    for (; j < count; j += LANES_##s)                                                              \
        even = combine##_##T##s(even, where_##T##s(LANE_i32##s < (i32)(count - j),                 \
                                                   load_##T##s(p + j), splat_##T##s(start)));      \
    return fold_##combine##_##T##s(combine##_##T##s(even, odd))

#define SOFTMAX(T, s)                                                                              \
    INLINE T higher_##T(T a, T b) { return b > a ? b : a; }                                        \
    INLINE T##s higher_##T##s(T##s a, T##s b) { return where_##T##s(less_##T##s(a, b), b, a); }    \
    FOLD(higher, T, s)                                                                             \
    INLINE T peak_##T(const T *p, i64 count, T before) { OVER_ROW(T, s, higher, p, count, before); } \
    INLINE T total_##T(const T *p, i64 count) { OVER_ROW(T, s, add, p, count, 0); }                \
    INLINE void scale_##T(T *p, i64 count, T factor) {                                             \
        for (i64 j = 0; j < count; j += LANES_##s)                                                 \
            store_##T##s(p + j, load_##T##s(p + j) * factor);                                      \
    }

SOFTMAX(f32, v) SOFTMAX(f64, h)
