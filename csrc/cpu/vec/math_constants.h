// Written by tools/fit_polynomials.py. Polynomials start with the constant term.
#pragma once

namespace bten::cpu::constants {

// ln 2; an exponent times the first piece is exact.
inline constexpr float kLn2Float[] = {0x1.62e4p-1F, 0x1.7f7d1cp-20F};

// The same for double.
inline constexpr double kLn2Double[] = {0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45};

// pi / 2.
inline constexpr double kHalfPi[] = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                     -0x1.f1976b7ed8fbcp-110};

// pi / 2; a 20-bit integer times the first piece is exact.
inline constexpr double kShortHalfPi[] = {0x1.921fb544p+0, 0x1.0b4611a626331p-34};

// 2 / pi; a float32 times any piece is exact, with three bits to spare.
inline constexpr double kTwoOverPi[] = {0x1.45f3068p-1, 0x1.7272208p-27,  0x1.4a7f098p-54,
                                        0x1.57d1f5p-80, 0x1.a6ee068p-107, 0x1.6c52b3p-133,
                                        0x1.3c439p-160, 0x1.07f9458p-186};

// exp(r) = 1 + r + r^2 P(r), to 2^-28.0 relative.
inline constexpr float kExpFloat[] = {0x1.fffff8p-2F, 0x1.55548ep-3F, 0x1.555b98p-5F,
                                      0x1.123bdap-7F, 0x1.685168p-10F};

// exp(r) = 1 + r + r^2 P(r), to 2^-57.6 relative.
inline constexpr double kExpDouble[] = {
    0x1.000000000000cp-1,  0x1.5555555555516p-3,  0x1.555555554fe5fp-5,  0x1.1111111120dd7p-7,
    0x1.6c16c185ec874p-10, 0x1.a01a014ee7b4bp-13, 0x1.a019960993714p-16, 0x1.71ded4ca0ef5ap-19,
    0x1.28b0ac705a4dp-22,  0x1.adfd8401e73dp-26};

// 2 atanh(s) = 2 s + s^3 P(s^2), to 2^-28.3 relative.
inline constexpr float kLogFloat[] = {0x1.5555b6p-1F, 0x1.9929aep-2F, 0x1.36fad8p-2F};

// 2 atanh(s) = 2 s + s^3 P(s^2), to 2^-62.7 relative.
inline constexpr double kLogDouble[] = {
    0x1.555555555554fp-1, 0x1.999999999c145p-2, 0x1.24924921e8f9dp-2, 0x1.c71c748ac8fcap-3,
    0x1.745c4c249f924p-3, 0x1.3b35941e02a4cp-3, 0x1.0dcea489cb702p-3, 0x1.1b6c45686a18ap-3};

// sin(r) = r + r^3 P(r^2), to 2^-57.9 relative.
inline constexpr double kSin[] = {-0x1.5555555555548p-3,  0x1.111111110f746p-7,
                                  -0x1.a01a019bed8efp-13, 0x1.71de355a08061p-19,
                                  -0x1.ae5e4fef1869bp-26, 0x1.5d8cc22f00f7cp-33};

// cos(r) = 1 - r^2 / 2 + r^4 P(r^2), to 2^-63.8 relative.
inline constexpr double kCos[] = {0x1.555555555554ap-5,  -0x1.6c16c16c14e39p-10,
                                  0x1.a01a019c65c4fp-16, -0x1.27e4f7d6495c8p-22,
                                  0x1.1ee9ca955c08ap-29, -0x1.8f9e1fd264b06p-37};

// tan(r) = r P(r^2) / (63 - 28 r^2 + r^4), to 2^-29.2 relative.
inline constexpr double kTanNumerator[] = {0x1.f80000084ca0ep+5, -0x1.c0000611a1ff9p+2,
                                           0x1.11154976caa7dp-4};

// atan(t) = t + t^3 P(t^2), to 2^-59.3 relative.
inline constexpr double kAtan[] = {
    -0x1.555555555553bp-2, 0x1.99999999954eap-3, -0x1.249249229af2fp-3, 0x1.c71c70dfc90cbp-4,
    -0x1.745cf83af34f6p-4, 0x1.3b110ee4d2448p-4, -0x1.10eb4d3051e8bp-4, 0x1.df09a0758aedcp-5,
    -0x1.9cbac9bcc0fc3p-5, 0x1.379c388708678p-5, -0x1.24f310f67bee2p-6};

}  // namespace bten::cpu::constants
