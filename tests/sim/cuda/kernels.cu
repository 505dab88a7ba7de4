/* Kernels whose threads work together. Each reads a matrix of ROWS by COLUMNS small whole numbers,
 * so that sums are exact in any order. test_nvcc.c has their launch shapes and their answers. */
#include "tests/sim/cuda/sizes.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>

#define KERNEL(name) extern "C" __global__ void name(float *out, const float *__restrict__ in)
#define THREAD int(blockIdx.x * blockDim.x + threadIdx.x)
#define THREADS int(gridDim.x * blockDim.x)
#define WARP 0xffffffff

static __device__ float warp_sum(float x)
{
    for (int distance = 16; distance; distance /= 2)
        x += __shfl_xor_sync(WARP, x, distance);
    return x;
}

KERNEL(copy_strided)
{
    for (int i = THREAD; i < ELEMENTS; i += THREADS)
        out[i] = in[i];
}

KERNEL(copy_vectors)
{
    if (THREAD < ELEMENTS / 4)
        ((float4 *)out)[THREAD] = ((const float4 *)in)[THREAD];
}

KERNEL(copy_in_3d)
{
    const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
    if (i < ELEMENTS)
        out[i] = in[i];
}

KERNEL(copy_through_halves)
{
    if (THREAD < ELEMENTS)
        out[THREAD] = __bfloat162float(__float2bfloat16(__half2float(__float2half(in[THREAD]))));
}

/* The pointer is to shared or to global memory, so its accesses are generic. */
KERNEL(copy_generic)
{
    __shared__ float staged[128];
    if (THREAD >= ELEMENTS)
        return;
    float *volatile slot = in[THREAD] > 0 ? &staged[threadIdx.x] : &out[THREAD];
    *slot = in[THREAD];
    out[THREAD] = *(volatile float *)slot;
}

template <int padding> static __device__ void transpose(float *out, const float *in)
{
    __shared__ float tile[32][32 + padding];
    const int left = blockIdx.x * 32, top = blockIdx.y * 32, x = threadIdx.x;
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (top + y < ROWS && left + x < COLUMNS)
            tile[y][x] = in[(top + y) * COLUMNS + left + x];
    __syncthreads();
    for (int y = threadIdx.y; y < 32; y += blockDim.y)
        if (left + y < COLUMNS && top + x < ROWS)
            out[(left + y) * ROWS + top + x] = tile[x][y];
}

KERNEL(transpose_padded)
{
    transpose<1>(out, in);
}

KERNEL(transpose_unpadded)
{
    transpose<0>(out, in);
}

KERNEL(row_sums_by_tree)
{
    __shared__ float sums[128];
    sums[threadIdx.x] = threadIdx.x < COLUMNS ? in[blockIdx.x * COLUMNS + threadIdx.x] : 0;
    for (unsigned half = blockDim.x / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half)
            sums[threadIdx.x] += sums[threadIdx.x + half];
    }
    if (!threadIdx.x)
        out[blockIdx.x] = sums[0];
}

KERNEL(row_sums_by_warp_barriers)
{
    extern __shared__ float dynamic[];
    float sum = 0;
    for (int c = threadIdx.x; c < COLUMNS; c += 32)
        sum += in[blockIdx.x * COLUMNS + c];
    for (int distance = 16; distance; distance /= 2) {
        dynamic[threadIdx.x] = sum;
        __syncwarp();
        sum += dynamic[threadIdx.x ^ distance];
        __syncwarp();
    }
    if (!threadIdx.x)
        out[blockIdx.x] = sum;
}

/* Eight lanes to a row, each group with its own mask; the last groups have left. */
KERNEL(row_sums_by_groups)
{
    const int row = THREAD / 8;
    if (row >= ROWS)
        return;
    float sum = 0;
    for (int c = THREAD % 8; c < COLUMNS; c += 8)
        sum += in[row * COLUMNS + c];
    for (int distance = 4; distance; distance /= 2)
        sum += __shfl_down_sync(0xffu << (THREAD & 24), sum, distance, 8);
    if (THREAD % 8 == 0)
        out[row] = sum;
}

KERNEL(row_sums_by_atomics)
{
    __shared__ float sum;
    if (!threadIdx.x)
        sum = 0;
    __syncthreads();
    if (threadIdx.x < COLUMNS)
        atomicAdd(&sum, in[blockIdx.x * COLUMNS + threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 70)
        out[blockIdx.x] = sum;
}

KERNEL(row_sums_by_redux)
{
    int sum = 0;
    for (int c = threadIdx.x; c < COLUMNS; c += 32)
        sum += int(in[blockIdx.x * COLUMNS + c]);
#if __CUDA_ARCH__ >= 800
    out[blockIdx.x] = __reduce_add_sync(WARP, sum);
#else
    out[blockIdx.x] = warp_sum(sum);
#endif
}

/* Warp 0 hands each row to warp 1, through two named barriers. */
KERNEL(row_sums_by_producer)
{
    __shared__ float row[COLUMNS];
    for (int r = 0; r < ROWS; r++)
        if (threadIdx.x < 32) {
            for (int c = threadIdx.x; c < COLUMNS; c += 32)
                row[c] = in[r * COLUMNS + c];
            asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
        } else {
            asm volatile("bar.sync 1, 64;" ::: "memory");
            float sum = 0;
            for (int c = threadIdx.x - 32; c < COLUMNS; c += 32)
                sum += row[c];
            asm volatile("bar.arrive 2, 64;" ::: "memory");
            out[r] = warp_sum(sum);
        }
}

__device__ unsigned tickets;
__device__ float partial_sums[ROWS];

/* The block that finishes last sees what all the others wrote. */
KERNEL(row_sums_by_last_block)
{
    __shared__ bool last;
    if (!threadIdx.x) {
        float sum = 0;
        for (int c = 0; c < COLUMNS; c++)
            sum += in[blockIdx.x * COLUMNS + c];
        partial_sums[blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(&tickets, ROWS - 1) == ROWS - 1;
    }
    __syncthreads();
    if (last && threadIdx.x < ROWS)
        out[threadIdx.x] = ((volatile float *)partial_sums)[threadIdx.x];
}

KERNEL(positives_by_barrier)
{
    const bool positive = threadIdx.x < COLUMNS && in[blockIdx.x * COLUMNS + threadIdx.x] > 0;
    const int count = __syncthreads_count(positive);
    const bool some = __syncthreads_or(positive), all = __syncthreads_and(positive);
    if (!threadIdx.x)
        out[blockIdx.x] = some && !all ? count : -1;
}

KERNEL(positives_by_ballot)
{
    int count = 0;
    for (int c = threadIdx.x; c - int(threadIdx.x) < COLUMNS; c += 32) {
        const bool positive = c < COLUMNS && in[blockIdx.x * COLUMNS + c] > 0;
        if (__all_sync(WARP, positive))
            count += 32;
        else if (__any_sync(WARP, positive))
            count += __popc(__ballot_sync(WARP, positive));
    }
    out[blockIdx.x] = count;
}

KERNEL(row_scans)
{
    float carried = 0;
    for (int c = threadIdx.x; c - int(threadIdx.x) < COLUMNS; c += 32) {
        float sum = c < COLUMNS ? in[blockIdx.x * COLUMNS + c] : 0;
        for (unsigned distance = 1; distance < 32; distance *= 2) {
            const float before = __shfl_up_sync(WARP, sum, distance);
            sum += threadIdx.x >= distance ? before : 0;
        }
        if (c < COLUMNS)
            out[blockIdx.x * COLUMNS + c] = carried + sum;
        carried += __shfl_sync(WARP, sum, 31);
    }
}

KERNEL(row_sorts)
{
    __shared__ float keys[128];
    const unsigned i = threadIdx.x;
    keys[i] = i < COLUMNS ? in[blockIdx.x * COLUMNS + i] : INFINITY;
    for (unsigned run = 2; run <= 128; run *= 2)
        for (unsigned distance = run / 2; distance; distance /= 2) {
            __syncthreads();
            const unsigned j = i ^ distance;
            if (j > i && (keys[i] > keys[j]) == !(i & run)) {
                const float first = keys[i];
                keys[i] = keys[j];
                keys[j] = first;
            }
        }
    __syncthreads();
    if (i < COLUMNS)
        out[blockIdx.x * COLUMNS + i] = keys[i];
}

KERNEL(softmax)
{
    const float *row = in + blockIdx.x * COLUMNS;
    float most = -INFINITY, sum = 0;
    for (int c = threadIdx.x; c < COLUMNS; c += 32)
        most = fmaxf(most, row[c]);
    for (int distance = 16; distance; distance /= 2)
        most = fmaxf(most, __shfl_xor_sync(WARP, most, distance));
    for (int c = threadIdx.x; c < COLUMNS; c += 32)
        sum += __expf(row[c] - most);
    sum = warp_sum(sum);
    for (int c = threadIdx.x; c < COLUMNS; c += 32)
        out[blockIdx.x * COLUMNS + c] = __fdividef(__expf(row[c] - most), sum);
}

KERNEL(standardise)
{
    const float *row = in + blockIdx.x * COLUMNS;
    double sum = 0, squares = 0;
    for (int c = threadIdx.x; c < COLUMNS; c += 32) {
        sum += row[c];
        squares += row[c] * row[c];
    }
    for (int distance = 16; distance; distance /= 2) {
        sum += __shfl_xor_sync(WARP, sum, distance);
        squares += __shfl_xor_sync(WARP, squares, distance);
    }
    const double mean = sum / COLUMNS;
    for (int c = threadIdx.x; c < COLUMNS; c += 32)
        out[blockIdx.x * COLUMNS + c] = (row[c] - mean) * rsqrt(squares / COLUMNS - mean * mean);
}

KERNEL(histogram)
{
    __shared__ int counts[2 * LARGEST + 1];
    if (threadIdx.x <= 2 * LARGEST)
        counts[threadIdx.x] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < ELEMENTS; i += blockDim.x)
        atomicAdd(&counts[int(in[i]) + LARGEST], 1);
    __syncthreads();
    if (threadIdx.x <= 2 * LARGEST)
        out[threadIdx.x] = counts[threadIdx.x];
}

__constant__ float taps[3][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};

KERNEL(convolve)
{
    const int row = THREAD / COLUMNS, column = THREAD % COLUMNS;
    if (row >= ROWS)
        return;
    float sum = 0;
    for (int y = max(row - 1, 0); y <= min(row + 1, ROWS - 1); y++)
        for (int x = max(column - 1, 0); x <= min(column + 1, COLUMNS - 1); x++)
            sum += taps[y - row + 1][x - column + 1] * in[y * COLUMNS + x];
    out[THREAD] = sum;
}

/* The matrix times its transpose. */
KERNEL(gram_plain)
{
    const int i = THREAD / ROWS, j = THREAD % ROWS;
    if (i >= ROWS)
        return;
    float sum = 0;
    for (int k = 0; k < COLUMNS; k++)
        sum = fmaf(in[i * COLUMNS + k], in[j * COLUMNS + k], sum);
    out[THREAD] = sum;
}

/* 64 by 64 to a block and 4 by 4 to a thread, through two buffers. */
KERNEL(gram_tiled)
{
    __shared__ __align__(16) float tiles[2][2][4][64];
    const int x = threadIdx.x % 16 * 4, y = threadIdx.x / 16 * 4;
    const int first[2] = {int(blockIdx.y) * 64, int(blockIdx.x) * 64};
    float sums[4][4] = {};
    for (int step = 0; step < COLUMNS / 4; step++) {
        auto &tile = tiles[step & 1];
        for (int side = 0; side < 2; side++) {
            const int row = first[side] + threadIdx.x % 64, k = threadIdx.x / 64;
            tile[side][k][threadIdx.x % 64] = row < ROWS ? in[row * COLUMNS + 4 * step + k] : 0;
        }
        __syncthreads();
        for (int k = 0; k < 4; k++) {
            const float4 a = *(float4 *)&tile[0][k][y], b = *(float4 *)&tile[1][k][x];
            const float left[] = {a.x, a.y, a.z, a.w}, right[] = {b.x, b.y, b.z, b.w};
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    sums[i][j] = fmaf(left[i], right[j], sums[i][j]);
        }
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (first[0] + y + i < ROWS && first[1] + x + j < ROWS)
                out[(first[0] + y + i) * ROWS + first[1] + x + j] = sums[i][j];
}
