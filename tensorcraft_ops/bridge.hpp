// Exports a C++ function under one C signature, so that Python need not repeat its parameter types.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

namespace tensorcraft::kernels {}

// One argument, both ways. The parameter's type chooses.
struct AcademySlot {
  std::int64_t integer;
  double real;
};

template <typename T>
T academy_unpack(const AcademySlot& slot) {
  if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<T>(slot.integer);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return static_cast<T>(slot.integer);
  } else {
    return static_cast<T>(slot.real);
  }
}

template <typename Result, typename... Parameters, std::size_t... kPositions>
void academy_apply(Result (*function)(Parameters...), const AcademySlot* slots,
                   std::index_sequence<kPositions...>) {
  function(academy_unpack<Parameters>(slots[kPositions])...);
}

template <typename Result, typename... Parameters>
const char* academy_bridge(Result (*function)(Parameters...), const AcademySlot* slots, int count) {
  if (count != sizeof...(Parameters)) return "takes another number of arguments";
  return academy_guarded(
      [&] { academy_apply(function, slots, std::index_sequence_for<Parameters...>{}); });
}

// The plus makes a pointer of a function, and also of a lambda.
#define ACADEMY_BRIDGE(name, ...)                            \
  ACADEMY_EXPORT name(const AcademySlot* slots, int count) { \
    return academy_bridge(+(__VA_ARGS__), slots, count);     \
  }
