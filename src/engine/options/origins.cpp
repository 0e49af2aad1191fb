#include "engine/options/origins.h"

#include <algorithm>
#include <cctype>
#include <utility>

namespace tokenmill::options {
namespace {

bool continues_a_name(std::string_view text, size_t index) {
  return index < text.size() && (std::isalnum(static_cast<unsigned char>(text[index])) != 0 ||
                                 std::string_view("-_/").find(text[index]) != text.npos);
}

// As a whole word. Gives npos if it is absent or empty.
size_t position_of(std::string_view word, std::string_view text) {
  for (size_t at = 0; !word.empty() && (at = text.find(word, at)) != text.npos; ++at) {
    const bool starts_here = at == 0 || !continues_a_name(text, at - 1);
    if (starts_here && !continues_a_name(text, at + word.size())) return at;
  }
  return text.npos;
}

const Origin* first_mentioned(std::string_view message, const Origins& origins,
                              std::string Origin::* part) {
  // At one position the longer wins: --flag.key over --flag.
  const auto first = std::ranges::min_element(origins, {}, [&](const Origin& origin) {
    return std::pair(position_of(origin.*part, message), -std::ssize(origin.*part));
  });
  const bool is_there =
      first != origins.end() && position_of((*first).*part, message) != message.npos;
  return is_there ? &*first : nullptr;
}

}  // namespace

const Origin* find_origin(std::string_view message, const Origins& origins) {
  const Origin* named = first_mentioned(message, origins, &Origin::name);
  return named != nullptr ? named : first_mentioned(message, origins, &Origin::value);
}

}  // namespace tokenmill::options
