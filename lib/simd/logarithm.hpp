// The exponential and the logarithm of vectors of floats, to about 1e-6.
#pragma once

#include "simd/simd.hpp"

namespace pucg {
namespace {

using Floats = Vectors<float>::Vector;
using FloatBits = Vectors<float>::Mask;
constexpr int mantissa_bits = 23;
constexpr float ln_2 = 0.69314718f;

// For x from -87 to 87.
PUCG_INLINE Floats exponential(Floats x) {
    const Floats whole = Simd<float>::round(x * (1 / ln_2)), r = x - whole * ln_2;
    const Floats series =
        1 +
        r * (1 + r * (0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f))))));
    return series * Floats((__builtin_convertvector(whole, FloatBits) + 127) << mantissa_bits);
}

// For normal, positive x.
PUCG_INLINE Floats logarithm(Floats x) {
    const FloatBits whole =
        (FloatBits(x) - FloatBits(Simd<float>::splat(0.70710678f))) >> mantissa_bits;
    const Floats near_one = Floats(FloatBits(x) - whole * (1 << mantissa_bits));
    const Floats z = (near_one - 1) / (near_one + 1), z2 = z * z;
    return __builtin_convertvector(whole, Floats) * ln_2 +
           z * (2 + z2 * (2 / 3.f + z2 * (2 / 5.f + z2 * (2 / 7.f))));
}

} // namespace
} // namespace pucg
