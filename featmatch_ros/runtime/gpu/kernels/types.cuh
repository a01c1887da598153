// Short names for the element types that Python can pass (driver/kernel.py).
#pragma once

typedef unsigned char u8;
typedef unsigned long long u64;

// FP16, which is only ever moved here or fed to the tensor cores. A uint4 holds eight.
struct f16 {
  unsigned short bits;
};

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = ~0u;
