/* The types and operations that generated kernels are written in. VECTOR_BYTES is already defined,
 * and so is a macro that names the instruction set, such as ISA_avx2.
 *
 * f32 is a scalar, f32v fills a vector register, and f32h has half as many lanes, as f64h has. In
 * registers u8 is an i32, and so are the bits of a narrow float. So is bool: 0 or 1 in a scalar,
 * and 0 or -1 in each lane of a vector.
 */
typedef float f32;
typedef double f64;
typedef int i32;
typedef long long i64;
typedef unsigned u32;
typedef unsigned long long u64;
typedef unsigned short u16;
typedef unsigned char u8;

#define INLINE static inline __attribute__((always_inline))
#define CONVERT __builtin_convertvector
#define LANES_v (VECTOR_BYTES / 4)
#define LANES_h (VECTOR_BYTES / 8)
#define EACH_LANE(s) _Pragma("GCC unroll 16") for (int l = 0; l < LANES_##s; l++)

/* The second name is for memory, where a vector is aligned no more than its elements. */
#define VECTOR(T, s)                                                                               \
    typedef T T##s __attribute__((vector_size(sizeof(T) * LANES_##s)));                            \
    typedef T##s T##s##_memory __attribute__((aligned(sizeof(T)), may_alias));

VECTOR(f32, v) VECTOR(i32, v) VECTOR(u32, v) VECTOR(u64, v) VECTOR(u16, v) VECTOR(u8, v)
VECTOR(f32, h) VECTOR(i32, h) VECTOR(u32, h) VECTOR(u64, h) VECTOR(u16, h) VECTOR(u8, h)
VECTOR(f64, h) VECTOR(i64, h)

static const i32 lane_numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#define LANE_i32v (*(const i32v_memory *)lane_numbers)
#define LANE_i32h (*(const i32h_memory *)lane_numbers)
#define LANE_i64h CONVERT(LANE_i32h, i64h)

INLINE i64 least(i64 a, i64 b) { return a < b ? a : b; }

/* ---- What vector extensions cannot say. P names the precision, as x86 does. ---- */

#if defined(ISA_avx2) || defined(ISA_avx512)
#define ROOT(T, s, P, x) __asm__("vsqrtp" P " %1, %0" : "=v"(x) : "v"(x))
#define PICK(T, I, s, P, name, op, a, b) __asm__("v" name "p" P " %2, %1, %0" : "=v"(a) : "v"(a), "v"(b))
#define WIDEN(T, s, Q, x, p) __asm__("vpmovzx" Q "d %1, %0" : "=v"(x) : "m"(*(const T(*)[LANES_##s])(p)))
#define MUL_HIGH(s, a, b)                                                                          \
    typedef u64 pairs __attribute__((vector_size(sizeof a)));                                      \
    pairs even, odd;                                                                               \
    __asm__("vpmuludq %2, %1, %0" : "=v"(even) : "v"(a), "v"(b));                                  \
    __asm__("vpmuludq %2, %1, %0" : "=v"(odd) : "v"((pairs)a >> 32), "v"((pairs)b >> 32));         \
    a = (i32##s)(even >> 32 | odd & -1ULL << 32)
#else
#define ROOT(T, s, P, x) EACH_LANE(s) x[l] = sqrt_##T(x[l])
#define PICK(T, I, s, P, name, op, a, b) a = blend_##T##s((I##s)(a op b), a, b)
#if defined(__aarch64__) && VECTOR_BYTES == 16
#define WIDEN(T, s, Q, x, p)                                                                       \
    u64 packed = 0;                                                                                \
    __builtin_memcpy(&packed, p, sizeof(T##s));                                                    \
    i32v wide = (i32v)(u64h){packed};                                                              \
    if (sizeof(T) == 1) __asm__("uxtl %0.8h, %1.8b" : "=w"(wide) : "w"(wide));                     \
    __asm__("uxtl %0.4s, %1.4h" : "=w"(x) : "w"(wide))
#define MUL_HIGH(s, a, b)                                                                          \
    u64h low, high;                                                                                \
    __asm__("umull %0.2d, %1.2s, %2.2s" : "=w"(low) : "w"(a), "w"(b));                             \
    __asm__("umull2 %0.2d, %1.4s, %2.4s" : "=w"(high) : "w"(a), "w"(b));                           \
    __asm__("uzp2 %0.4s, %1.4s, %2.4s" : "=w"(a) : "w"(low), "w"(high))
#else
#define WIDEN(T, s, Q, x, p) x = CONVERT(*(const T##s##_memory *)(p), i32##s)
#define MUL_HIGH(s, a, b) a = CONVERT(CONVERT((u32##s)a, u64##s) * CONVERT((u32##s)b, u64##s) >> 32, i32##s)
#endif
#endif

#if defined(ISA_avx512)
#define FLOOR(T, s, P, x) __asm__("vrndscalep" P " $9, %1, %0" : "=v"(x) : "v"(x))
#define MASKED(T, s, P, Q, x, p, mask)                                                             \
    __asm__("vptestm" Q " %2, %2, %%k1; vmovup" P " %1, %0%{%%k1%}%{z%}"                           \
            : "=v"(x) : "m"(*(const T##s##_memory *)(p)), "v"(mask) : "k1")
#elif defined(ISA_avx2)
#define FLOOR(T, s, P, x) __asm__("vroundp" P " $9, %1, %0" : "=x"(x) : "x"(x))
#define MASKED(T, s, P, Q, x, p, mask)                                                             \
    __asm__("vmaskmovp" P " %1, %2, %0" : "=x"(x) : "m"(*(const T##s##_memory *)(p)), "x"(mask))
#else
#define FLOOR(T, s, P, x) EACH_LANE(s) x[l] = floor_##T(x[l])
#define MASKED(T, s, P, Q, x, p, mask) EACH_LANE(s) x[l] = mask[l] ? p[l] : 0
#endif

/* Sixteen lanes are too many to move one by one. `move` is the instruction that stores them. */
#define FETCH_EACH(s, x, p, at) EACH_LANE(s) x[l] = p[at[l]]
#if defined(ISA_avx512)
#define MASKED_SMALL(T, s, Q, x, p, mask)                                                          \
    __asm__("vptestmd %2, %2, %%k1; " MOVE_##T " %1, %t0%{%%k1%}%{z%}"                             \
            : "=v"(x) : "m"(*(const T##s##_memory *)(p)), "v"(mask) : "k1");                       \
    if (sizeof(T##s) > 16) __asm__("vpmovzx" Q "d %t0, %0" : "+v"(x));                             \
    else __asm__("vpmovzx" Q "d %x0, %0" : "+v"(x))
#define MOVE_u8 "vmovdqu8"
#define MOVE_u16 "vmovdqu16"
#define STORE_SMALL(T, s, move, x, p) __asm__(move " %1, %0" : "=m"(*(T##s##_memory *)(p)) : "v"(x))
#define STORE_FIRST(T, s, move, x, p, count)                                                       \
    __asm__(move " %1, %0%{%2%}" : "+m"(*(T##s##_memory *)(p)) : "v"(x), "Yk"((u16)((1 << count) - 1)))
#define FETCH(s, x, p, at)                                                                         \
    if (sizeof *p == sizeof(f32) && sizeof x == sizeof(f32v))                                      \
        *(f32v_memory *)&x = __builtin_ia32_gathersiv16sf((f32v){0}, p, *(i32v_memory *)&at, -1, 4); \
    else FETCH_EACH(s, x, p, at)
#else
#define MASKED_SMALL(T, s, Q, x, p, mask) EACH_LANE(s) x[l] = mask[l] ? p[l] : 0
#define STORE_SMALL(T, s, move, x, p) *(T##s##_memory *)(p) = CONVERT(CONVERT(x, u16##s), T##s)
#define STORE_FIRST(T, s, move, x, p, count)                                                       \
    const T##s narrow = CONVERT(x, T##s);                                                          \
    if (count == 1) *p = narrow[0]; /* gcc 12 crashes on the copy of one converted lane */         \
    else __builtin_memcpy(p, &narrow, count * sizeof(T))
#define FETCH FETCH_EACH
#endif

/* Whether every lane of `at` is a place in two vectors, and those places of them. */
#if defined(ISA_avx512)
#define ALL_NEAR(at) !__builtin_ia32_cmpd512_mask(at & -32, (i32v){0}, 4, -1)
#define PERMUTE(a, b, at) ({ f32v x = a; __asm__("vpermt2ps %2, %1, %0" : "+v"(x) : "v"(at), "v"(b)); x; })
#elif defined(ISA_avx2)
#define ALL_NEAR(at) __builtin_ia32_ptestz256((i64h)(at), (i64h)splat_i32v(-16))
#define PERMUTE(a, b, at)                                                                          \
    __builtin_ia32_blendvps256(__builtin_ia32_permvarsf256(a, at), __builtin_ia32_permvarsf256(b, at), \
                               (f32v)((u32v)(at) << 28))
#endif

#ifndef __has_builtin
#define __has_builtin(name) 0
#endif
#if __has_builtin(__builtin_elementwise_fma)
#define FUSED(T, s, a, b, c) c = __builtin_elementwise_fma(a, b, c)
#elif defined(ISA_avx2) || defined(ISA_avx512)
#define FUSED(T, s, a, b, c) c = FUSED_##T##s(a, b, c)
#ifdef ISA_avx512
#define FUSED_f32v(a, b, c) __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4)
#define FUSED_f64h(a, b, c) __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4)
#define FUSED_f32h __builtin_ia32_vfmaddps256
#else
#define FUSED_f32v __builtin_ia32_vfmaddps256
#define FUSED_f64h __builtin_ia32_vfmaddpd256
#define FUSED_f32h __builtin_ia32_vfmaddps
#endif
#elif VECTOR_BYTES == 16 && __has_builtin(__builtin_aarch64_fmav4sf) /* gcc */
#define FUSED(T, s, a, b, c) c = FUSED_##T##s(a, b, c)
#define FUSED_f32v __builtin_aarch64_fmav4sf
#define FUSED_f64h __builtin_aarch64_fmav2df
#define FUSED_f32h __builtin_aarch64_fmav2sf
#elif VECTOR_BYTES == 16 && defined(__aarch64__) && defined(__clang__)
/* arm_neon.h would take longer to read than most kernels. The numbers are clang's for the types. */
#define FUSED(T, s, a, b, c) c = (T##s)FUSED_##T##s(a, b, c)
#define BYTES(x) (signed char __attribute__((vector_size(sizeof x))))x
#define FUSED_f32v(a, b, c) __builtin_neon_vfmaq_v(BYTES(c), BYTES(a), BYTES(b), 41)
#define FUSED_f64h(a, b, c) __builtin_neon_vfmaq_v(BYTES(c), BYTES(a), BYTES(b), 42)
#define FUSED_f32h(a, b, c) __builtin_neon_vfma_v(BYTES(c), BYTES(a), BYTES(b), 9)
#else
#define FUSED(T, s, a, b, c) EACH_LANE(s) c[l] = fma_##T(a[l], b[l], c[l])
#endif

/* ---- Scalars ---- */

#define SCALAR_NUMBER(T)                                                                           \
    INLINE i32 less_##T(T a, T b) { return a < b; }                                                \
    INLINE i32 less_equal_##T(T a, T b) { return a <= b; }                                         \
    INLINE i32 equal_##T(T a, T b) { return a == b; }                                              \
    INLINE T where_##T(i32 m, T a, T b) { return m ? a : b; }                                      \
    INLINE T larger_##T(T a, T b) { return a > b ? a : b; }                                        \
    INLINE T smaller_##T(T a, T b) { return a < b ? a : b; }                                       \
    INLINE T max_##T(T a, T b) { return a > b || a != a ? a : b; }                                 \
    INLINE T min_##T(T a, T b) { return a < b || a != a ? a : b; }

#define SCALAR_FLOAT(T, I, f)                                                                      \
    SCALAR_NUMBER(T)                                                                               \
    INLINE T add_##T(T a, T b) { return a + b; }                                                   \
    INLINE T abs_##T(T x) { return __builtin_fabs##f(x); }                                         \
    INLINE T floor_##T(T x) { return __builtin_floor##f(x); }                                      \
    INLINE T sqrt_##T(T x) { return __builtin_sqrt##f(x); }                                        \
    INLINE T fma_##T(T a, T b, T c) { return __builtin_fma##f(a, b, c); }                          \
    INLINE I bitcast_##T(T x) { return (union { T from; I to; }){x}.to; }                          \
    INLINE T bitcast_##I(I x) { return (union { I from; T to; }){x}.to; }

#define INTEGER(T, U)                                                                              \
    INLINE T add_##T(T a, T b) { return (T)((U)a + (U)b); }                                        \
    INLINE T abs_##T(T x) { return where_##T(less_##T(x, (T){0}), (T)-(U)x, x); }                  \
    INLINE T shift_left_##T(T x, T count) { return (T)((U)x << (U)count); }                        \
    INLINE T shift_right_##T(T x, T count) { return (T)((U)x >> (U)count); }

SCALAR_FLOAT(f32, i32, f) SCALAR_FLOAT(f64, i64, )
SCALAR_NUMBER(i32) SCALAR_NUMBER(i64) INTEGER(i32, u32) INTEGER(i64, u64)
INLINE i32 mul_high_i32(i32 a, i32 b) { return (u64)(u32)a * (u32)b >> 32; }

/* ---- Vectors. I is the integer type of T's size. ---- */

/* Lanes outside the mask are zero, and are not read. Element 0 can always be read. */
#define GATHER(name, T, R, s, X)                                                                   \
    INLINE R##s name(const T *p, X##s at, i32##s m) {                                              \
        R##s x;                                                                                    \
        at &= CONVERT(m, X##s);                                                                    \
        FETCH(s, x, p, at);                                                                        \
        return where_##R##s(m, x, (R##s){0});                                                      \
    }

/* Elements of type T in memory and of type R in registers. */
#define MEMORY(T, R, s, move)                                                                      \
    INLINE void store_first_##T##s(T *p, R##s x, i64 count) { STORE_FIRST(T, s, move, x, p, count); } \
    INLINE R##s load_every_##T##s(const T *p, i64 stride) {                                        \
        R##s x;                                                                                    \
        EACH_LANE(s) x[l] = p[l * stride];                                                         \
        return x;                                                                                  \
    }                                                                                              \
    GATHER(gather_##T##s, T, R, s, i32)

/* Lane l is x[l ^ bit]. Each compiler makes one shuffle of its own form only. */
#ifdef __clang__
#define SWAPPED(T, s, x, bit) ({ T##s y; EACH_LANE(s) y[l] = x[l ^ bit]; y; })
#else
#define SWAPPED(T, s, x, bit) __builtin_shuffle(x, CONVERT(LANE_i32##s ^ bit, __typeof__(x < x)))
#endif

/* Each round combines the first half of what is left with the second. */
#define FOLD(name, T, s)                                                                           \
    INLINE T fold_##name##_##T##s(T##s x) {                                                        \
        _Pragma("GCC unroll 4") for (int half = LANES_##s / 2; half; half /= 2)                    \
            x = name##_##T##s(x, SWAPPED(T, s, x, half));                                          \
        return x[0];                                                                               \
    }

#define NUMBER(T, I, s, P, Q)                                                                      \
    INLINE T##s splat_##T##s(T x) { return x - (T##s){0}; }                                        \
    INLINE i32##s less_##T##s(T##s a, T##s b) { return CONVERT(a < b, i32##s); }                   \
    INLINE i32##s less_equal_##T##s(T##s a, T##s b) { return CONVERT(a <= b, i32##s); }            \
    INLINE i32##s equal_##T##s(T##s a, T##s b) { return CONVERT(a == b, i32##s); }                 \
    INLINE T##s blend_##T##s(I##s m, T##s a, T##s b) { return (T##s)((I##s)a & m | (I##s)b & ~m); }\
    INLINE T##s where_##T##s(i32##s m, T##s a, T##s b) { return blend_##T##s(CONVERT(m, I##s), a, b); } \
    INLINE T##s load_where_##T##s(const T *p, i32##s m) {                                          \
        const I##s mask = CONVERT(m, I##s);                                                        \
        T##s x;                                                                                    \
        MASKED(T, s, P, Q, x, p, mask);                                                            \
        return x;                                                                                  \
    }                                                                                              \
    INLINE T##s load_##T##s(const T *p) { return *(const T##s##_memory *)p; }                      \
    INLINE void store_##T##s(T *p, T##s x) { *(T##s##_memory *)p = x; }                            \
    MEMORY(T, T, s, "vmovup" P)

#define WHOLE(T, U, s, P, Q)                                                                       \
    NUMBER(T, T, s, P, Q) INTEGER(T##s, U##s)                                                      \
    INLINE T##s max_##T##s(T##s a, T##s b) { return blend_##T##s((T##s)(a > b), a, b); }           \
    INLINE T##s min_##T##s(T##s a, T##s b) { return blend_##T##s((T##s)(a < b), a, b); }           \
    FOLD(add, T, s) FOLD(max, T, s)

#define FLOAT(T, I, s, P, Q)                                                                       \
    NUMBER(T, I, s, P, Q)                                                                          \
    INLINE T##s larger_##T##s(T##s a, T##s b) { PICK(T, I, s, P, "max", >, a, b); return a; }      \
    INLINE T##s smaller_##T##s(T##s a, T##s b) { PICK(T, I, s, P, "min", <, a, b); return a; }     \
    INLINE T##s max_##T##s(T##s a, T##s b) { return blend_##T##s((I##s)(a != a), a, larger_##T##s(a, b)); } \
    INLINE T##s min_##T##s(T##s a, T##s b) { return blend_##T##s((I##s)(a != a), a, smaller_##T##s(a, b)); } \
    INLINE T##s add_##T##s(T##s a, T##s b) { return a + b; }                                       \
    INLINE I##s bitcast_##T##s(T##s x) { return (I##s)x; }                                         \
    INLINE T##s bitcast_##I##s(I##s x) { return (T##s)x; }                                         \
    INLINE T##s abs_##T##s(T##s x) { return (T##s)((I##s)x & ~(I##s)-(T##s){0}); }                 \
    INLINE T##s floor_##T##s(T##s x) { FLOOR(T, s, P, x); return x; }                              \
    INLINE T##s sqrt_##T##s(T##s x) { ROOT(T, s, P, x); return x; }                                \
    INLINE T##s fma_##T##s(T##s a, T##s b, T##s c) { FUSED(T, s, a, b, c); return c; }            \
    FOLD(add, T, s) FOLD(max, T, s)

#define SMALL(T, s, Q)                                                                             \
    MEMORY(T, i32, s, "vpmovd" Q)                                                                  \
    INLINE i32##s load_##T##s(const T *p) { i32##s x; WIDEN(T, s, Q, x, p); return x; }            \
    INLINE void store_##T##s(T *p, i32##s x) { STORE_SMALL(T, s, "vpmovd" Q, x, p); }              \
    INLINE i32##s load_where_##T##s(const T *p, i32##s m) {                                        \
        i32##s x;                                                                                  \
        MASKED_SMALL(T, s, Q, x, p, m);                                                            \
        return x;                                                                                  \
    }

#define SHORT_TYPES(s)                                                                             \
    FLOAT(f32, i32, s, "s", "d") WHOLE(i32, u32, s, "s", "d") SMALL(u8, s, "b") SMALL(u16, s, "w") \
    INLINE i32##s mul_high_i32##s(i32##s a, i32##s b) { MUL_HIGH(s, a, b); return a; }

SHORT_TYPES(v) SHORT_TYPES(h)
FLOAT(f64, i64, h, "d", "q") WHOLE(i64, u64, h, "d", "q")
GATHER(gather_far_f32h, f32, f32, h, i64) GATHER(gather_far_f64h, f64, f64, h, i64)
GATHER(gather_far_i32h, i32, i32, h, i64) GATHER(gather_far_i64h, i64, i64, h, i64)
GATHER(gather_far_u8h, u8, i32, h, i64) GATHER(gather_far_u16h, u16, i32, h, i64)

/* ---- Narrow floats, as in graph/narrow.c. With no s they are scalars. ---- */

#define TO_EVEN(bits, count) ((bits) + ((1 << count - 1) - 1) + ((bits) >> count & 1) >> count)
#define NARROW(s)                                                                                  \
    INLINE f32##s widen_tf32##s(i32##s x) { return bitcast_i32##s(x); }                            \
    INLINE f32##s widen_bf16##s(i32##s x) { return bitcast_i32##s((i32##s)((u32##s)x << 16)); }    \
    INLINE f32##s widen_f16##s(i32##s x) {                                                         \
        const i32##s size = x & 0x7fff, normal = (size << 13) + (112 << 23);                       \
        const i32##s small = bitcast_f32##s(bitcast_i32##s(size + (126 << 23)) - 0.5f);            \
        const i32##s large = where_i32##s(size < 0x7c00, normal, normal + (112 << 23));            \
        return bitcast_i32##s(where_i32##s(size < 0x400, small, large) | (i32##s)((u32##s)(x ^ size) << 16)); \
    }                                                                                              \
    INLINE i32##s round_tf32##s(f32##s x) {                                                        \
        const u32##s bits = (u32##s)bitcast_f32##s(x) + 0x1000;                                    \
        return where_i32##s(x != x, (i32##s){0} + 0x7fffffff, (i32##s)bits) & -0x2000;             \
    }                                                                                              \
    INLINE i32##s round_bf16##s(f32##s x) {                                                        \
        return where_i32##s(x != x, (i32##s){0} + 0x7fff, (i32##s)TO_EVEN((u32##s)bitcast_f32##s(x), 16)); \
    }                                                                                              \
    INLINE i32##s round_f16##s(f32##s x) {                                                         \
        const f32##s size = min_f32##s(abs_f32##s(x), (f32##s){0} + 65536);                        \
        const i32##s small = bitcast_f32##s(size + 0.5f) - (126 << 23);                            \
        const i32##s normal = TO_EVEN(bitcast_f32##s(size) - (112 << 23), 13);                     \
        const i32##s half = where_i32##s(size < 0x1p-14f, small, normal) | bitcast_f32##s(x) >> 16 & 0x8000; \
        return where_i32##s(x != x, (i32##s){0} + 0x7fff, half);                                   \
    }

NARROW() NARROW(v) NARROW(h)

/* p[start + at], of `count` elements. Resampling reads neighbours, in either direction, and those
 * are cheaper to load together and permute. */
INLINE f32v gather_near_f32v(const f32 *p, i64 count, i64 start, i32v at) {
#ifdef PERMUTE
    const i32 middle = at[LANES_v / 2];
    const i32v places = at - splat_i32v(middle) + LANES_v;
    const i64 first = start + middle - LANES_v;
    if (__builtin_expect(count >= 2 * LANES_v && (u64)first <= (u64)(count - 2 * LANES_v), 1))
        if (__builtin_expect(ALL_NEAR(places), 1))
            return PERMUTE(load_f32v(p + first), load_f32v(p + first + LANES_v), places);
#endif
    return gather_f32v(p + start, at, splat_i32v(-1));
}
