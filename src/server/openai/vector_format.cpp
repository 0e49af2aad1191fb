#include "server/openai/vector_format.h"

#include <openssl/evp.h>

#include <array>
#include <bit>
#include <charconv>
#include <string_view>

namespace tokenmill::openai {
namespace {

void append_base64(std::string& json, std::span<const float> values) {
  static_assert(std::endian::native == std::endian::little);
  const size_t start = json.size() + 1;
  // The encoder ends with a zero byte, where the closing quote goes.
  json.append((values.size_bytes() + 2) / 3 * 4 + 2, '"');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(&json[start]),
                  reinterpret_cast<const unsigned char*>(values.data()),
                  static_cast<int>(values.size_bytes()));
  json.back() = '"';
}

// The fewest digits that give back the same float32. Typed clients want 1.0 rather than 1.
void append_number(std::string& json, float value) {
  std::array<char, 32> buffer{};
  const std::string_view digits(buffer.begin(),
                                std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  json += digits;
  if (digits.find_first_of(".e") == std::string_view::npos) json += ".0";
}

void append_list(std::string& json, std::span<const float> values, size_t row_width) {
  json += '[';
  for (size_t i = 0; i < values.size(); i += row_width > 0 ? row_width : 1) {
    if (i > 0) json += ',';
    if (row_width > 0) {
      append_list(json, values.subspan(i, row_width), 0);
    } else {
      append_number(json, values[i]);
    }
  }
  json += ']';
}

void require_default(const Field& field, const char* only, const char* alias = "") {
  const auto value = field.value_or<std::string>(only);
  if (value != only && value != alias) {
    throw InvalidRequest(field.path(), "'{}' is not supported unless it is '{}'.", field.path(),
                         only);
  }
}

}  // namespace

VectorFormat::VectorFormat(const Field& body) {
  const Field field = body["encoding_format"];
  const auto format = field.value_or<std::string>("float");
  if (format != "float" && format != "base64") field.refuse("'float' or 'base64'");
  is_base64_ = format == "base64";
  if (!is_base64_) return;
  require_default(body["embed_dtype"], "float32");
  require_default(body["endianness"], "native", "little");
}

void VectorFormat::append(std::string& json, std::span<const float> values,
                          size_t row_width) const {
  return is_base64_ ? append_base64(json, values) : append_list(json, values, row_width);
}

}  // namespace tokenmill::openai
