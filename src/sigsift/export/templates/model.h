// A model that sigsift exported. It needs C++17 and the standard library alone.
// score() is thread-safe, and allocates nothing. It applies neither the selection nor the cut.
#ifndef {{ guard }}
#define {{ guard }}

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <limits>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "NaN marks an undefined value here, so compile without -ffast-math."
#endif
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The constants are stored little-endian."
#endif

namespace {{ name }} {
// So that a linker never takes another model of the same name for this one.
inline namespace {{ guard | lower }} {

// What score() takes, in order. An undefined value is NaN{{ missing }}.
inline constexpr int input_count = {{ inputs | length }};
inline constexpr const char* input_names[] = {
{% for text in inputs %}
    {{ text | literal }},
{% endfor %}
};
// So many columns make up the id. If there are any, a null id gives NaN.
inline constexpr int id_count = {{ model.id_columns }};
// An event is selected if it passes the analysis's selection and its score is at least this.
inline constexpr double cut = {{ cut }};
// The features, id, selection and any classes or hypotheses, as JSON.
inline constexpr char metadata[] = {{ metadata | literal }};

namespace detail {

template <class T> inline T lesser(T a, T b) { return b < a ? b : a; }
template <class T> inline T greater(T a, T b) { return b > a ? b : a; }
template <class T> inline T either(bool first, T a, T b) { return first ? a : b; }
inline std::int64_t modulo(std::int64_t a, std::int64_t b) { return a % b + (a % b < 0 ? b : 0); }
inline double exponential(double x) { return std::exp(x); }
inline double hyperbolic_tangent(double x) { return std::tanh(x); }

// Without calls or branches, so that -O2 vectorises it. The relative error is below 3e-7.
inline void exponentials(float (&x)[8]) {
  float whole[8], scale[8];
  std::int32_t bits[8];
  for (int i = 0; i < 8; ++i) x[i] = lesser(x[i], 87.0f);
  for (int i = 0; i < 8; ++i) x[i] = greater(x[i], -87.0f);
  for (int i = 0; i < 8; ++i) bits[i] = static_cast<std::int32_t>(x[i] * 1.44269504f + 127.5f);
  for (int i = 0; i < 8; ++i) whole[i] = static_cast<float>(bits[i] - 127);
  for (int i = 0; i < 8; ++i) bits[i] <<= 23;
  std::memcpy(scale, bits, sizeof scale);
  for (int i = 0; i < 8; ++i) {
    const float r = x[i] - whole[i] * 0.693359375f + whole[i] * 2.12194440e-4f;
    const float tail = 1 / 6.0f + r * (1 / 24.0f + r * (1 / 120.0f + r * (1 / 720.0f)));
    x[i] = scale[i] * (1 + r * (1 + r * (0.5f + r * tail)));
  }
}

template <int Size, class Step> inline void in_eights(const float* in, float* out, Step step) {
  float x[8] = {};
  for (int start = 0; start + 8 <= Size; start += 8) {
    std::memcpy(x, in + start, sizeof x);
    step(x);
    std::memcpy(out + start, x, sizeof x);
  }
  if constexpr (Size % 8 > 0) {
    std::memcpy(x, in + Size / 8 * 8, Size % 8 * sizeof(float));
    step(x);
    std::memcpy(out + Size / 8 * 8, x, Size % 8 * sizeof(float));
  }
}

template <int Size> void exponential(const float* in, float* out) {
  in_eights<Size>(in, out, [](float (&x)[8]) { exponentials(x); });
}

template <int Size> void hyperbolic_tangent(const float* in, float* out) {
  in_eights<Size>(in, out, [](float (&x)[8]) {
    for (float& one : x) one *= 2;
    exponentials(x);
    for (float& one : x) one = 1 - 2 / (one + 1);
  });
}

// Some columns of one row of a product, whose sums stay in registers. Skipping zeros suits
// sparse inputs, and keeps the compiler from vectorising along k, which is four times as slow.
template <int Inner, int Columns, int Width, class T>
inline void strip(const T* a, const T* b, T* out) {
  T sums[Width] = {};
  for (int k = 0; k < Inner; ++k) {
    if (a[k] == 0) continue;
#pragma GCC unroll 32
    for (int j = 0; j < Width; ++j) sums[j] += a[k] * b[k * Columns + j];
  }
  std::memcpy(out, sums, sizeof sums);
}

template <int Rows, int Inner, int Columns, class T>
void product(const T* a, const T* b, T* out) {
  constexpr int whole = Columns / 32 * 32;
  for (int row = 0; row < Rows; ++row, a += Inner, out += Columns) {
    for (int j = 0; j < whole; j += 32) strip<Inner, Columns, 32>(a, b + j, out + j);
    if constexpr (whole < Columns)
      strip<Inner, Columns, Columns - whole>(a, b + whole, out + whole);
  }
}

// A tree's word holds its first node, its depth and its target. A node's holds its threshold or
// result, the slot to compare, and how far on its left child is. Eight trees go in step.
template <int Width, int Targets>
void forest(const std::int64_t* words, const float* features, float* sums) {
  constexpr float lowest = -std::numeric_limits<float>::infinity();
  float slots[2 * Width + 1];  // as they are, with NaN going left, and one that keeps to a leaf
  for (int i = 0; i < Width; ++i) {
    slots[i] = features[i];
    slots[Width + i] = greater(lowest, features[i]);
  }
  slots[2 * Width] = lowest;
  const auto number = [](std::int64_t word) {
    float value;
    std::memcpy(&value, &word, sizeof value);
    return value;
  };
  for (int target = 0; target < Targets; ++target) sums[target] = 0;
  for (const std::int64_t* tree = words + 1; tree <= words + words[0]; tree += 8) {
    const std::int64_t* nodes[8];
    std::int64_t depth = 0;
    for (int i = 0; i < 8; ++i) {
      nodes[i] = words + (tree[i] & 0xffffffff);
      depth = greater<std::int64_t>(depth, tree[i] >> 32 & 0xffff);
    }
    while (depth--) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) {
        const std::int64_t word = *nodes[i];
        nodes[i] += (word >> 47) + !(slots[word >> 32 & 0x7fff] < number(word));
      }
    }
    for (int i = 0; i < 8; ++i) sums[tree[i] >> 48] += number(*nodes[i]);
  }
}

struct Constants {
  const float* float32s;
  const double* float64s;
  const std::int64_t* int64s;
  const bool* bools;
  const std::int64_t* const* forests;
};

// As base-64 text, millions of constants compile in seconds.
inline void decode(std::initializer_list<const char*> texts, void* into, std::size_t size) {
  const char* const* next = texts.begin();
  const char* text = *next;
  unsigned char* bytes = static_cast<unsigned char*>(into);
  std::uint32_t pending = 0;
  for (int bits = 0; size; ++text) {
    if (!*text) text = *++next;
    const int c = *text;
    pending = pending << 6 | (c >= 'a' ? c - 71 : c >= 'A' ? c - 65 : c >= '0' ? c + 4 : c == '+' ? 62 : 63);
    if ((bits += 6) >= 8) {
      *bytes++ = static_cast<unsigned char>(pending >> (bits -= 8));
      --size;
    }
  }
}

struct Store {
{% for name, (type, count, text) in arrays.items() %}
  {{ type }} {{ name }}s[{{ count }}];
{% endfor %}
  const std::int64_t* forests[{{ forests | length }}];
  Constants of[{{ starts | length }}];

  Store() {
{% for name, (type, count, text) in arrays.items() %}
    decode({{ "{" }}{{ text }}{{ "}" }},
           {{ name }}s, sizeof {{ name }}s);
{% endfor %}
{% for start in forests %}
    forests[{{ loop.index0 }}] = int64s + {{ start }};
{% endfor %}
{% for own in starts %}
    of[{{ loop.index0 }}] = {{ "{" }}{% for name, start in own.items() %}{{ name }}s + {{ start }}{{ ", " if not loop.last }}{% endfor %}};
{% endfor %}
  }
};

inline const Constants& constants(int function) {
  static const Store store;
  return store.of[function];
}

{% for body in bodies %}
inline void members_{{ loop.index0 }}(const Constants& c, const float* events, double* result) {
{{ body }}
}

{% endfor %}
{% if folds %}
inline void find_folds([[maybe_unused]] const float* events, [[maybe_unused]] const std::int64_t* event_id,
                       std::int64_t* result) {
  [[maybe_unused]] const Constants& c = constants({{ starts | length - 2 }});
{{ folds }}
}

{% endif %}
inline void discriminate([[maybe_unused]] const float* events, const float* outputs, float* result) {
  [[maybe_unused]] const Constants& c = constants({{ starts | length - 1 }});
{{ discriminant }}
}

}  // namespace detail

// The mean of the members' outputs: with several classes, each one's probability.
inline constexpr int output_count = {{ outputs }};
inline void outputs(const float* features, float* result, [[maybe_unused]] const std::int64_t* id = nullptr) {
  using Member = void (*)(const detail::Constants&, const float*, double*);
  static constexpr Member members[] = {{ "{" }}{% for body in body_of %}detail::members_{{ body }}{{ ", " if not loop.last }}{% endfor %}};
  double total[output_count] = {}, own[output_count];
{% if model.id_columns %}
  if (!id) {
    for (int i = 0; i < output_count; ++i) result[i] = std::numeric_limits<float>::quiet_NaN();
    return;
  }
{% endif %}
{% if folds %}
  std::int64_t folds[{{ model.averaged }}];
  detail::find_folds(features, id, folds);
{% endif %}
  for (int n = 0; n < {{ model.averaged }}; ++n) {
    const int member = {{ "n * %d + static_cast<int>(folds[n])" % model.split.folds if folds else "n" }};
    members[member](detail::constants(member), features, own);
    for (int i = 0; i < output_count; ++i) total[i] += own[i];
  }
  for (int i = 0; i < output_count; ++i) result[i] = static_cast<float>(total[i] / {{ model.averaged }});
}

inline float score(const float* features, const std::int64_t* id = nullptr) {
  float mean[output_count], result;
  outputs(features, mean, id);
  if (std::isnan(mean[0])) return mean[0];
  detail::discriminate(features, mean, &result);
  return result;
}

}  // namespace {{ guard | lower }}
}  // namespace {{ name }}

#endif
