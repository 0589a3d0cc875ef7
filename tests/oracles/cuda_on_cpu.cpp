// As much of CUDA as kernels.cu uses, with a thread of the CPU for each thread of a block.

#include <algorithm>
#include <barrier>
#include <bit>
#include <cmath>
#include <deque>
#include <thread>
#include <vector>

#define __device__
#define __global__
#define __shared__ static
#define __expf expf
#define __uint_as_float std::bit_cast<float>
#define __float_as_uint std::bit_cast<unsigned>
#define make_float2(...) float2{__VA_ARGS__}
#define make_float4(...) float4{__VA_ARGS__}

using std::min;
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
thread_local struct { unsigned x; } threadIdx, blockIdx, blockDim;

// The block's, and then each warp's.
std::deque<std::barrier<>> barriers;

float rsqrtf(float x) { return 1 / sqrtf(x); }
void __syncthreads() { barriers[0].arrive_and_wait(); }

float __shfl_xor_sync(unsigned, float value, unsigned distance) {
    static float lanes[1024];
    auto& warp = barriers[1 + threadIdx.x / 32];
    lanes[threadIdx.x] = value;
    warp.arrive_and_wait();
    value = lanes[threadIdx.x ^ distance];
    warp.arrive_and_wait();
    return value;
}

#include "../../src/ops/cuda/kernels.cu"

// `kernel` calls one with its arguments.
extern "C" void launch(void (*kernel)(), unsigned blocks, unsigned threads) {
    for (unsigned block = 0; block < blocks; block++) {
        barriers.clear();
        barriers.emplace_back(threads);
        for (unsigned warp = 0; warp < threads / 32; warp++) barriers.emplace_back(32);
        std::vector<std::jthread> running;
        for (unsigned thread = 0; thread < threads; thread++)
            running.emplace_back([=] {
                threadIdx.x = thread, blockIdx.x = block, blockDim.x = threads;
                kernel();
            });
    }
}
