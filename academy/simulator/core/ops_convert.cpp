// Conversions. Python chains these into each form of cvt, by way of 64 bits where it must.
#include "floats.hpp"
#include "table.hpp"

namespace sim {
namespace {

template <class T>
void add_integer(Table& t, const char* type) {
  t.add("widen", type, lanewise([](T a) -> u64 { return a; }), Spread::kMoveFirst);
  t.add("narrow", type, lanewise([](u64 a) -> T { return a; }), Spread::kMoveFirst);
}

template <class T>
void add_from_integer(Table& t, const char* type) {
  t.add("to.f32", type, lanewise([](T a) -> float { return a; }));
  t.add("to.f64", type, lanewise([](T a) -> double { return a; }));
  t.add("to.sticky", type,
        lanewise([](T a) -> double { return sticky_sum(double(a >> 32) * 0x1p32, u32(a)); }));
}

template <class Format>
void add_narrow(Table& t, const char* type) {
  t.add("to.f32", type, lanewise([](u32 a) -> float { return Format::decode(a); }));
  t.add("from.f64", type,
        lanewise([](double a, u32 rounding) -> u32 { return Format::encode(a, rounding); }));
}

double integral(double a, u32 rounding) {
  return rounding == kNearestEven  ? std::nearbyint(a)
         : rounding == kTowardZero ? std::trunc(a)
         : rounding == kDown       ? std::floor(a)
                                   : std::ceil(a);
}

}  // namespace

void add_conversions(Table& t) {
  add_integer<i8>(t, "s8");
  add_integer<u8>(t, "u8");
  add_integer<i16>(t, "s16");
  add_integer<u16>(t, "u16");
  add_integer<i32>(t, "s32");
  add_integer<u32>(t, "u32");
  add_from_integer<i64>(t, "s64");
  add_from_integer<u64>(t, "u64");
  add_narrow<Half>(t, "f16");
  add_narrow<Bfloat>(t, "bf16");
  t.add("from.f64", "tf32",
        lanewise([](double a, u32 rounding) -> u32 { return Tf32::encode(a, rounding) << 13; }));
  t.add("to.f64", "f32", lanewise([](float a) -> double { return a; }));
  t.add("to.f32", "f64", lanewise([](double a) -> float { return a; }));
  t.add("tidy", "f32", lanewise([](float a) -> float { return tidy(a); }));
  t.add("integral", "f64",
        lanewise([](double a, u32 rounding) -> double { return integral(a, rounding); }));
  t.add("to.integer", "f64", lanewise([](double a, i64 least, u64 most, u64 for_nan) -> u64 {
          if (a != a) return for_nan;
          if (a <= double(least)) return least;
          return a >= double(most) ? most : a < 0 ? u64(i64(a)) : u64(a);
        }));
}

}  // namespace sim
