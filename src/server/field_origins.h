#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace tokenmill {

// Where the pieces of a rewritten request came from, so that errors name the client's own fields.
class FieldOrigins {
 public:
  // Both are paths, such as "messages[2]". What lies below `ours` has no counterpart, so `theirs`
  // takes the blame for that too, unless a later origin says otherwise.
  void add(std::string ours, std::string theirs);

  InvalidRequest reworded(const InvalidRequest& error) const;

  // Runs `action`, and rewords any InvalidRequest that it throws.
  void in_clients_terms(const std::function<void()>& action) const;

 private:
  struct Origin {
    std::string ours;
    std::string theirs;
  };

  std::string rename(std::string_view path) const;
  std::string reword_message(const InvalidRequest& error) const;

  std::vector<Origin> origins_;
};

}  // namespace tokenmill
