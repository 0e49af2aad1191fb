#include "base/json.h"

#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/files.h"

namespace tokenmill {
namespace {

class TreeBuilder final : public nlohmann::json_sax<Json> {
 public:
  explicit TreeBuilder(int max_depth) : max_depth_(max_depth) {}

  Json take() { return std::move(root_); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return open(true); }
  bool start_array(size_t) override { return open(false); }

  bool key(string_t& name) override {
    Container& object = open_.back();
    const auto [entry, is_new] = object.index_of_key.try_emplace(name, object.keys.size());
    object.current = entry->second;
    if (is_new) {
      object.keys.push_back(std::move(name));
      object.values.emplace_back();
    }
    return true;
  }

  bool end_object() override {
    Container& object = open_.back();
    Json::object_t members;
    members.reserve(object.keys.size());
    for (size_t i = 0; i < object.keys.size(); ++i) {
      members.emplace_back(std::move(object.keys[i]), std::move(object.values[i]));
    }
    open_.pop_back();
    return add(std::move(members));
  }

  bool end_array() override {
    Json::array_t items = std::move(open_.back().values);
    open_.pop_back();
    return add(std::move(items));
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // Drop the library's error code and its quote of the input, which may be huge or private.
    std::string_view message = error.what();
    message.remove_prefix(message.find("] ") + 2);
    throw Error("invalid JSON: {}", message.substr(0, message.find("; last read")).substr(0, 300));
  }

 private:
  struct Container {
    bool is_object = false;
    Json::array_t values;
    std::vector<std::string> keys;
    std::unordered_map<std::string, size_t> index_of_key;
    size_t current = 0;
  };

  bool open(bool is_object) {
    if (std::cmp_greater_equal(open_.size(), max_depth_)) {
      throw Error("JSON is nested deeper than the limit of {} levels", max_depth_);
    }
    open_.push_back({.is_object = is_object});
    return true;
  }

  bool add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& parent = open_.back(); parent.is_object) {
      parent.values[parent.current] = std::move(value);
    } else {
      parent.values.push_back(std::move(value));
    }
    return true;
  }

  int max_depth_;
  std::vector<Container> open_;
  Json root_;
};

std::string replace_python_constants(std::string_view text) {
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    size_t constant = 0;
    if (!in_string) {
      for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
        if (text.starts_with(word)) constant = word.size();
      }
    }
    if (text.front() == '"') in_string = !in_string;
    const std::string_view piece = text.substr(0, text.front() == '\\' ? 2 : 1);
    result += constant > 0 ? "null" : piece;
    text.remove_prefix(constant > 0 ? constant : piece.size());
  }
  return result;
}

}  // namespace

Json parse_json(std::string_view text, int max_depth) {
  TreeBuilder builder(max_depth);
  Json::sax_parse(text, &builder);
  return builder.take();
}

Json read_json_file(const std::filesystem::path& path) {
  const std::string text = replace_python_constants(read_text_file(path));
  try {
    return parse_json(text);
  } catch (const Error& error) {
    throw Error("{}: {}", path.string(), error.what());
  }
}

std::string dump_json(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tokenmill
