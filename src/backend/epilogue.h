#pragma once

// What becomes of a sum on its way to an operation's output.
namespace tokenmill {

// `gelu` is the exact one; `quick_gelu` is x * sigmoid(1.702 x).
enum class Activation { none, silu, gelu, gelu_tanh, quick_gelu, relu, tanh };

struct Write {
  bool adds = false;  // To what is there.
  float scale = 1;
  float soft_cap = 0;  // If set, a scaled result x becomes soft_cap * tanh(x / soft_cap).

  static const Write replace;
  static const Write add;
};
inline constexpr Write Write::replace = {};
inline constexpr Write Write::add = {.adds = true};

}  // namespace tokenmill
