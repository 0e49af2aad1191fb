#include "text/utf8.h"

#include <algorithm>
#include <cstdint>

#include "bridge/call.h"

namespace tokenmill {

Utf8Prefix first_character(std::string_view bytes) {
  using enum Utf8Prefix::Kind;
  const auto lead = static_cast<uint8_t>(bytes.front());
  if (lead < 0x80) return {complete, 1};
  if (lead < 0xC2 || lead > 0xF4) return {invalid, 1};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;

  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {unfinished, i};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {invalid, i};
    low = 0x80;
    high = 0xBF;
  }
  return {complete, size};
}

size_t unfinished_tail(std::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(3, bytes.size()); ++size) {
    const Utf8Prefix character = first_character(bytes.substr(bytes.size() - size));
    if (character.kind == Utf8Prefix::Kind::unfinished) return size;
  }
  return 0;
}

std::string replace_invalid_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto [kind, size] = first_character(bytes);
    text += kind == Utf8Prefix::Kind::complete ? bytes.substr(0, size) : kReplacementCharacter;
    bytes.remove_prefix(size);
  }
  return text;
}

std::string to_lowercase(std::string_view text) {
  return bridge::call(bridge::tokenmill_to_lowercase, bridge::borrow(text));
}

}  // namespace tokenmill
