#include "server/field_origins.h"

#include <utility>

#include "base/strings.h"
#include "frontend/json_fields.h"

namespace tokenmill {
namespace {

bool is_within(std::string_view path, std::string_view parent) {
  return path.starts_with(parent) &&
         (path.size() == parent.size() || path[parent.size()] == '.' || path[parent.size()] == '[');
}

}  // namespace

void FieldOrigins::add(std::string ours, std::string theirs) {
  origins_.push_back({std::move(ours), std::move(theirs)});
}

InvalidRequest FieldOrigins::reworded(const InvalidRequest& error) const {
  return {rename(error.field()), "{}", reword_message(error)};
}

void FieldOrigins::in_clients_terms(const std::function<void()>& action) const {
  try {
    action();
  } catch (const MalformedRequest& error) {
    throw MalformedRequest(rename(error.field()), "{}", reword_message(error));
  } catch (const InvalidRequest& error) {
    throw reworded(error);
  }
}

std::string FieldOrigins::rename(std::string_view path) const {
  for (auto origin = origins_.rbegin(); origin != origins_.rend(); ++origin) {
    if (is_within(path, origin->ours)) return origin->theirs;
  }
  return std::string(path);
}

// A message begins with its field's name, or puts names in single quotes.
std::string FieldOrigins::reword_message(const InvalidRequest& error) const {
  const std::vector<std::string_view> pieces = split(error.what(), '\'');
  std::string result(pieces.front());
  const std::string& field = error.field();
  if (result.starts_with(field)) result.replace(0, field.size(), rename(field));
  for (size_t i = 1; i < pieces.size(); ++i) {
    result += '\'';
    result += i + 1 < pieces.size() ? rename(pieces[i]) : std::string(pieces[i]);
  }
  return result;
}

}  // namespace tokenmill
