// Integer arithmetic, logic and bit fields.
#include <algorithm>

#include "table.hpp"

namespace sim {
namespace {

template <class T>
constexpr u32 kBits = 8 * sizeof(T);
template <class T>
using Unsigned = std::make_unsigned_t<T>;
template <class T>
using Exact =
    std::conditional_t<sizeof(T) == 8,
                       std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>,
                       std::conditional_t<std::is_signed_v<T>, i64, u64>>;

constexpr u64 low_bits(u32 n) { return n >= 64 ? ~0ull : (1ull << n) - 1; }

template <class T>
T extract(T a, u32 start, u32 length) {
  start &= 0xFF;
  length &= 0xFF;
  const u32 inside = start >= kBits<T> ? 0 : std::min(length, kBits<T> - start);
  const u64 field = inside ? u64(Unsigned<T>(a)) >> start & low_bits(inside) : 0;
  const bool negative =
      std::is_signed_v<T> && length && (a >> std::min(start + length - 1, kBits<T> - 1) & 1);
  return negative ? field | ~low_bits(inside) : field;
}

// What depends on the sign.
template <class T>
void add_typed(Table& t, const char* type) {
  t.add("mul.hi", type, lanewise([](T a, T b) -> T { return Exact<T>(a) * b >> kBits<T>; }));
  t.add("div", type, lanewise([](T a, T b) -> T {
          return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(-a) : T(a / b);
        }));
  t.add("rem", type, lanewise([](T a, T b) -> T {
          return b == 0 ? T(-1) : std::is_signed_v<T> && b == T(-1) ? T(0) : T(a % b);
        }));
  t.add("min", type, lanewise([](T a, T b) -> T { return a < b ? a : b; }));
  t.add("max", type, lanewise([](T a, T b) -> T { return a < b ? b : a; }));
  t.add("sad", type, lanewise([](T a, T b, T c) -> T { return c + (a < b ? b - a : a - b); }));
  // `accepted` has a bit each for less, equal and greater.
  t.add("compare", type, lanewise([](T a, T b, u32 accepted) -> u32 {
          return -u32((accepted & (a < b ? 1 : a == b ? 2 : 4)) != 0);
        }));
  t.add("shr", type, lanewise([](T a, u32 n) -> T {
          const T shifted = a >> (n < kBits<T> ? n : kBits<T> - 1);
          return n < kBits<T> || std::is_signed_v<T> ? shifted : 0;
        }),
        Spread::kMoveFirst);
  if constexpr (sizeof(T) < 8) {
    using Wide = std::conditional_t<sizeof(T) == 2, u32, u64>;
    t.add("mul.wide", type, lanewise([](T a, T b) -> Wide { return Exact<T>(a) * b; }));
  }
  if constexpr (sizeof(T) > 2) {
    t.add("abs", type,
          lanewise([](T a) -> T { return std::is_signed_v<T> && i64(a) < 0 ? -a : a; }));
    t.add("bfe", type, lanewise([](T a, u32 start, u32 n) -> T { return extract(a, start, n); }),
          Spread::kMoveFirst);
    t.add("bfind", type, lanewise([](T a, u32 as_shift) -> u32 {
            const u64 bits = Unsigned<T>(std::is_signed_v<T> && i64(a) < 0 ? ~a : a);
            if (!bits) return ~0u;
            const u32 position = 63 - __builtin_clzll(bits);
            return as_shift ? kBits<T> - 1 - position : position;
          }));
  }
}

// What does not. Sixteen-bit values use the 32-bit operations, whose upper half nobody reads.
template <class T>
void add_untyped(Table& t, const char* type) {
  t.add("mov", type, lanewise([](T a) -> T { return a; }), Spread::kMoveFirst);
  t.add("selp", type, lanewise([](T a, T b, u32 p) -> T { return p ? a : b; }), Spread::kMoveTwo);
  t.add("add", type, lanewise([](T a, T b) -> T { return a + b; }), Spread::kUpward);
  t.add("sub", type, lanewise([](T a, T b) -> T { return a - b; }), Spread::kUpward);
  t.add("neg", type, lanewise([](T a) -> T { return -a; }), Spread::kUpward);
  t.add("mul.lo", type, lanewise([](T a, T b) -> T { return a * b; }), Spread::kUpward);
  t.add("mad.lo", type, lanewise([](T a, T b, T c) -> T { return a * b + c; }), Spread::kUpward);
  t.add("carry", type,
        lanewise([](T a, T b, T c) -> u32 { return (Exact<T>(a) + b + c) >> kBits<T>; }));
  t.add("and", type, lanewise([](T a, T b) -> T { return a & b; }), Spread::kAnd);
  t.add("or", type, lanewise([](T a, T b) -> T { return a | b; }), Spread::kOr);
  t.add("xor", type, lanewise([](T a, T b) -> T { return a ^ b; }), Spread::kBytes);
  t.add("not", type, lanewise([](T a) -> T { return ~a; }), Spread::kBytes);
  t.add("shl", type, lanewise([](T a, u32 n) -> T { return n < kBits<T> ? a << n % kBits<T> : 0; }),
        Spread::kMoveFirst);
  t.add("popc", type, lanewise([](T a) -> u32 { return __builtin_popcountll(a); }));
  t.add("clz", type,
        lanewise([](T a) -> u32 { return a ? __builtin_clzll(a) - (64 - kBits<T>) : kBits<T>; }));
  t.add("brev", type, lanewise([](T a) -> T {
          T reversed = 0;
          for (u32 i = 0; i < kBits<T>; ++i, a >>= 1) reversed = reversed << 1 | (a & 1);
          return reversed;
        }),
        Spread::kMoveFirst);
  t.add("bfi", type, lanewise([](T a, T b, u32 start, u32 length) -> T {
          start &= 0xFF;
          if (start >= kBits<T>) return b;
          const T field = low_bits(length & 0xFF) << start;
          return (b & ~field) | (a << start & field);
        }),
        Spread::kMoveTwo);
}

u32 permute(u32 a, u32 b, u32 selectors) {
  const u64 bytes = u64(b) << 32 | a;
  u32 result = 0;
  for (u32 i = 0; i < 4; ++i, selectors >>= 4) {
    const u8 byte = bytes >> 8 * (selectors & 7);
    result |= u32(selectors & 8 ? u8(i8(byte) >> 7) : byte) << 8 * i;
  }
  return result;
}

u32 find_nth_set(u32 mask, u32 base, i32 offset) {
  if (offset == 0) return base < 32 && has(mask, base) ? base : ~0u;
  u32 left = offset < 0 ? -offset : offset;
  for (u32 position = base; position < 32; position += offset < 0 ? -1 : 1) {
    if (has(mask, position) && --left == 0) return position;
  }
  return ~0u;
}

// `form` has a bit each for: a is signed, b is signed, a holds two halves, use b's upper half.
u32 dot_product(u32 a, u32 b, u32 c, u32 form) {
  const u32 a_bits = form & 4 ? 16 : 8;
  const auto element = [](u32 from, u32 start, u32 bits, bool is_signed) {
    return is_signed ? extract(i32(from), start, bits) : i32(extract(from, start, bits));
  };
  for (u32 i = 0; i < 32 / a_bits; ++i) {
    c += element(a, i * a_bits, a_bits, form & 1) * element(b, 8 * i + (form & 8) * 2, 8, form & 2);
  }
  return c;
}

}  // namespace

void add_integer_operations(Table& t) {
  add_typed<i16>(t, "s16");
  add_typed<u16>(t, "u16");
  add_typed<i32>(t, "s32");
  add_typed<u32>(t, "u32");
  add_typed<i64>(t, "s64");
  add_typed<u64>(t, "u64");
  add_untyped<u32>(t, "b32");
  add_untyped<u64>(t, "b64");
  t.add("abs", "s16", lanewise([](i16 a) -> i16 { return a < 0 ? -a : a; }));
  t.add("add.sat", "s32", lanewise([](i32 a, i32 b) -> i32 {
          return std::clamp<i64>(i64(a) + b, INT32_MIN, INT32_MAX);
        }));
  t.add("sub.sat", "s32", lanewise([](i32 a, i32 b) -> i32 {
          return std::clamp<i64>(i64(a) - b, INT32_MIN, INT32_MAX);
        }));
  t.add("pack", "b32", lanewise([](u16 low, u16 high) -> u32 { return u32(high) << 16 | low; }),
        Spread::kMoveAll);
  t.add("pack", "b64", lanewise([](u32 low, u32 high) -> u64 { return u64(high) << 32 | low; }),
        Spread::kMoveAll);
  t.add("prmt", "b32", lanewise([](u32 a, u32 b, u32 c) -> u32 { return permute(a, b, c); }),
        Spread::kMoveTwo);
  t.add("shf.l", "b32",
        lanewise([](u32 a, u32 b, u32 n) -> u32 { return (u64(b) << 32 | a) << n % 64 >> 32; }),
        Spread::kMoveTwo);
  t.add("shf.r", "b32",
        lanewise([](u32 a, u32 b, u32 n) -> u32 { return (u64(b) << 32 | a) >> n % 64; }),
        Spread::kMoveTwo);
  t.add("lop3", "b32", lanewise([](u32 a, u32 b, u32 c, u32 truth) -> u32 {
          u32 result = 0;
          for (u32 row = 0; row < 8; ++row) {
            result |=
                (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c) & -(truth >> row & 1);
          }
          return result;
        }),
        Spread::kBytes);
  t.add("fns", "b32",
        lanewise([](u32 a, u32 base, i32 n) -> u32 { return find_nth_set(a, base, n); }));
  t.add("dot", "b32",
        lanewise([](u32 a, u32 b, u32 c, u32 form) -> u32 { return dot_product(a, b, c, form); }));
}

}  // namespace sim
