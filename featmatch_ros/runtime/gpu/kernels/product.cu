// FP16 products with FP32 sums, on the tensor cores of Turing or newer.

// A warp adds [16 rows, 16 inputs] x [16 inputs, 8 outputs] to `sum`. Lane 4g + t holds four
// inputs of row g (`upper`), of row g + 8 (`lower`) and of output g, and gets outputs 2t and
// 2t + 1 of both rows.
__device__ void multiply_add(float* sum, uint2 upper, uint2 lower, uint2 weights) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
#else
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%8}, {%0,%1,%2,%3};"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%6,%7}, {%9}, {%0,%1,%2,%3};"
#endif
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(weights.x), "r"(weights.y));
}
