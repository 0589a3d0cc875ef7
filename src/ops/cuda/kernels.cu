// The GPU's fused kernels. NVRTC compiles them at start-up, for the card at hand and without headers.
// Each takes its output first.

// A tensor of f32, bf16 or u32, with a stride between rows. driver.rs has its twin.
struct Matrix {
    void* data;
    unsigned rows, cols, stride, is_bf16;

    __device__ size_t place(unsigned row, unsigned col) const { return (size_t)row * stride + col; }
    __device__ unsigned number(unsigned row, unsigned col) const { return ((unsigned*)data)[place(row, col)]; }

    __device__ float get(unsigned row, unsigned col) const {
        return __uint_as_float(is_bf16 ? (unsigned)((unsigned short*)data)[place(row, col)] << 16 : number(row, col));
    }

    template <bool BF16> __device__ float4 get_four(unsigned row, unsigned col) const {
        if (!BF16) return *(float4*)((float*)data + place(row, col));
        uint2 bits = *(uint2*)((unsigned short*)data + place(row, col));
        return make_float4(__uint_as_float(bits.x << 16), __uint_as_float(bits.x & 0xffff0000),
                           __uint_as_float(bits.y << 16), __uint_as_float(bits.y & 0xffff0000));
    }

    __device__ void set(unsigned row, unsigned col, float value) const {
        unsigned bits = __float_as_uint(value);
        // To nearest, and ties to even. The carry would turn a NaN into zero.
        unsigned rounded = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        if (is_bf16) ((unsigned short*)data)[place(row, col)] = rounded;
        else ((float*)data)[place(row, col)] = value;
    }
};

constexpr unsigned WARP = 32, WHOLE_WARP = 0xffffffff;

// Gives this thread its `row` and `col` of `matrix`.
#define ELEMENT_OF(matrix)                                            \
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;          \
    unsigned row = thread / matrix.cols, col = thread % matrix.cols;  \
    if (row >= matrix.rows) return

__device__ float sigmoid(float x) { return 1.f / (1.f + expf(-x)); }

extern "C" __global__ void repeat_row(Matrix out, Matrix source) {
    ELEMENT_OF(out);
    out.set(row, col, source.get(0, col));
}

extern "C" __global__ void gated_silu(Matrix out, Matrix x) {
    ELEMENT_OF(out);
    float gate = x.get(row, col);
    out.set(row, col, gate * sigmoid(gate) * x.get(row, out.cols + col));
}

// The first `turned` columns are heads, each twice as wide as `cos`.
extern "C" __global__ void rotary(Matrix out, Matrix x, Matrix cos, Matrix sin, unsigned turned) {
    ELEMENT_OF(out);
    float value = x.get(row, col);
    if (col < turned) {
        unsigned half = cos.cols, angle = col % half;
        float partner = col / half % 2 ? x.get(row, col - half) : -x.get(row, col + half);
        value = value * cos.get(row, angle) + partner * sin.get(row, angle);
    }
    out.set(row, col, value);
}

extern "C" __global__ void gru_cell(Matrix out, Matrix gates, Matrix carried, Matrix state) {
    ELEMENT_OF(out);
    unsigned width = out.cols;
    float reset = sigmoid(gates.get(row, col) + carried.get(row, col));
    float update = sigmoid(gates.get(row, width + col) + carried.get(row, width + col));
    float fresh = tanhf(gates.get(row, 2 * width + col) + reset * carried.get(row, 2 * width + col));
    out.set(row, col, (state.get(row, col) - fresh) * update + fresh);
}

// A sum of exponentials, as `total * exp(peak)`.
struct Mass {
    float peak = -3e38f, total = 0;

    // Returns the factor by which what was here before has shrunk.
    __device__ float add(float other_peak, float other_total) {
        float higher = fmaxf(peak, other_peak), shrink = __expf(peak - higher);
        total = total * shrink + other_total * __expf(other_peak - higher);
        peak = higher;
        return shrink;
    }

    __device__ float add_lane(unsigned distance) {
        return add(__shfl_xor_sync(WHOLE_WARP, peak, distance), __shfl_xor_sync(WHOLE_WARP, total, distance));
    }
};

// A block for each row.
extern "C" __global__ void log_softmax(Matrix out, Matrix x) {
    __shared__ float2 warps[WARP];
    unsigned row = blockIdx.x;
    Mass own, whole;
#pragma unroll 8
    for (unsigned col = threadIdx.x; col < x.cols; col += blockDim.x) own.add(x.get(row, col), 1);
    for (unsigned distance = 1; distance < WARP; distance *= 2) own.add_lane(distance);
    if (threadIdx.x % WARP == 0) warps[threadIdx.x / WARP] = make_float2(own.peak, own.total);
    __syncthreads();
    for (unsigned warp = 0; warp < blockDim.x / WARP; warp++) whole.add(warps[warp].x, warps[warp].y);
    float log_total = logf(whole.total);
#pragma unroll 8
    for (unsigned col = threadIdx.x; col < x.cols; col += blockDim.x)
        out.set(row, col, x.get(row, col) - whole.peak - log_total);
}

// The columns of a plan, which has a row for each of the batch.
enum { SLOT, FIRST_KEY, VISIBLE };

extern "C" __global__ void store(Matrix cache, Matrix fresh, Matrix plan) {
    ELEMENT_OF(fresh);
    cache.set(plan.number(row, SLOT), col, fresh.get(row, col));
}

// A warp for each row and head. Its four teams take every fourth key each, with a running softmax,
// and each lane of a team holds four columns in every 32, `PARTS` times.
template <unsigned PARTS, bool BF16>
__device__ void attend(Matrix out, Matrix queries, Matrix memory, Matrix plan, Matrix keys, Matrix slopes) {
    constexpr unsigned TEAM = 8, TEAMS = WARP / TEAM;
    unsigned heads = slopes.cols, size = out.cols / heads, values = memory.cols / 2;
    // Neighbouring warps have the same head, and so mostly the same keys.
    unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / WARP, row = warp % out.rows, head = warp / out.rows;
    if (head >= heads) return;
    unsigned team = threadIdx.x % WARP / TEAM, col = threadIdx.x % TEAM * 4;
    unsigned shared = head / (out.cols / values) * size;
    unsigned first = plan.number(row, FIRST_KEY), visible = plan.number(row, VISIBLE);
    float slope = slopes.get(0, head), scale = rsqrtf(size);

    // Lanes past the head's end read its last columns again, with a query of zero.
    unsigned cols[PARTS];
    float4 query[PARTS], sums[PARTS] = {};
#pragma unroll
    for (unsigned part = 0; part < PARTS; part++) {
        cols[part] = min(col + part * WARP, size - 4);
        query[part] = col + part * WARP < size ? queries.get_four<false>(row, head * size + cols[part]) : float4{};
    }
    Mass mass;
#pragma unroll 4
    for (unsigned start = 0; start < visible; start += TEAMS) {
        unsigned at = min(start + team, visible - 1), source = keys.number(0, first + at);
        float score = 0, counts = start + team < visible;
        float4 value[PARTS];
#pragma unroll
        for (unsigned part = 0; part < PARTS; part++) {
            float4 q = query[part], key = memory.get_four<BF16>(source, shared + cols[part]);
            value[part] = memory.get_four<BF16>(source, values + shared + cols[part]);
            score += q.x * key.x + q.y * key.y + q.z * key.z + q.w * key.w;
        }
        for (unsigned distance = 1; distance < TEAM; distance *= 2) score += __shfl_xor_sync(WHOLE_WARP, score, distance);
        score = score * scale - slope * (visible - 1 - at);
        float shrink = mass.add(score, counts), weight = counts * __expf(score - mass.peak);
#pragma unroll
        for (unsigned part = 0; part < PARTS; part++) {
            float4 s = sums[part], v = value[part];
            sums[part] = make_float4(s.x * shrink + weight * v.x, s.y * shrink + weight * v.y,
                                     s.z * shrink + weight * v.z, s.w * shrink + weight * v.w);
        }
    }
    float share = mass.add_lane(TEAM);
    share *= mass.add_lane(2 * TEAM);
    share /= mass.total;
#pragma unroll
    for (unsigned part = 0; part < PARTS; part++) {
        float4 s = sums[part];
        float four[] = {s.x, s.y, s.z, s.w};
#pragma unroll
        for (unsigned at = 0; at < 4; at++) {
            float sum = four[at] * share;
            for (unsigned distance = TEAM; distance < WARP; distance *= 2) sum += __shfl_xor_sync(WHOLE_WARP, sum, distance);
            if (team == at && col + part * WARP < size) out.set(row, head * size + cols[part] + at, sum);
        }
    }
}

#define ATTEND(size)                                                                                        \
    extern "C" __global__ void attend_##size(Matrix out, Matrix queries, Matrix memory, Matrix plan,        \
                                             Matrix keys, Matrix slopes) {                                  \
        if (memory.is_bf16) attend<size / WARP, true>(out, queries, memory, plan, keys, slopes);            \
        else attend<size / WARP, false>(out, queries, memory, plan, keys, slopes);                          \
    }
ATTEND(64)
ATTEND(128)
ATTEND(256)
