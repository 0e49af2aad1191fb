#pragma once

#include <string>

namespace tokenmill {

// Whether a name or an address stands for this machine alone. No name is looked up.
bool is_loopback_host(const std::string& host);
bool is_loopback_url(const std::string& url);

}  // namespace tokenmill
