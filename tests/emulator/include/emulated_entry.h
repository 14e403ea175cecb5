// EMULATOR_EXPORT(kernel) gives a library the three functions that kernel.py looks for: one describes the
// kernel's parameters, one calls it from packed arguments, and one locates the static shared memory.
#pragma once

struct Half;

// The glue reads the host's argument buffer, which is no device memory.
#define EMULATOR_UNCHECKED __attribute__((no_sanitize("thread", "undefined")))

namespace emulator {

// `kind` is NumPy's letter for the value or for what it points to; 'V' is a struct or anything untyped.
struct Parameter {
  int kind, size, is_pointer;
};

template <class T>
constexpr int kind_of() {
  if constexpr (__is_class(T) || __is_union(T)) return 'V';
  else if constexpr (__is_enum(T)) return kind_of<__underlying_type(T)>();
  else if constexpr (__is_same(T, bool)) return 'b';
  else if constexpr (__is_same(T, float) || __is_same(T, double)) return 'f';
  else return T(-1) < T(0) ? 'i' : 'u';
}

template <class T> constexpr Parameter element{kind_of<T>(), sizeof(T), 1};
template <class T> constexpr Parameter element<const T> = element<T>;
template <class T> constexpr Parameter element<volatile T> = element<T>;
template <class T> constexpr Parameter element<const volatile T> = element<T>;
template <class T> constexpr Parameter element<T*>{'u', 8, 1};
template <> constexpr Parameter element<void>{'V', 1, 1};
template <> constexpr Parameter element<Half>{'f', 2, 1};

template <class T> constexpr Parameter parameter{kind_of<T>(), sizeof(T), 0};
template <class T> constexpr Parameter parameter<T*> = element<T>;

template <class... Types>
EMULATOR_UNCHECKED int describe(void (*)(Types...), Parameter* out) {
  ((*out++ = parameter<Types>), ...);
  return sizeof...(Types);
}

// Every argument starts on a multiple of 16 bytes.
template <int Index, class... Types>
constexpr size_t offset_of() {
  constexpr size_t sizes[] = {sizeof(Types)...};
  size_t offset = 0;
  for (int i = 0; i < Index; ++i) offset += (sizes[i] + 15) / 16 * 16;
  return offset;
}

template <int Index, class... Types>
constexpr size_t offset = offset_of<Index, Types...>();

template <int... Index>
struct Unpack {
  template <class... Types>
  EMULATOR_UNCHECKED static void call(void (*kernel)(Types...), const char* arguments) {
    kernel(*reinterpret_cast<const Types*>(arguments + offset<Index, Types...>)...);
  }
};

template <class... Types>
EMULATOR_UNCHECKED void call(void (*kernel)(Types...), const char* arguments) {
  Unpack<__integer_pack(int(sizeof...(Types)))...>::call(kernel, arguments);
}

}  // namespace emulator

#define EMULATOR_PUBLIC extern "C" __attribute__((externally_visible, visibility("default"))) EMULATOR_UNCHECKED
#define EMULATOR_EXPORT(...)                                                                                        \
  alignas(16) thread_local char emulator_anchor[16];                                                                \
  EMULATOR_PUBLIC char* emulator_locate_anchor() { return emulator_anchor; }                                        \
  EMULATOR_PUBLIC int emulator_describe(emulator::Parameter* out) { return emulator::describe(&__VA_ARGS__, out); } \
  EMULATOR_PUBLIC void emulator_entry(const char* arguments) { emulator::call(&__VA_ARGS__, arguments); }
