#pragma once

#include <chrono>
#include <filesystem>
#include <set>
#include <string>

#include "checkpoint/hub/model_source.h"

namespace tokenmill::hub {

// The flags, and the variables that Hugging Face's own client reads.
struct Settings {
  std::filesystem::path cache;
  std::string endpoint;  // Without a trailing slash.
  std::string token;
  bool offline = false;
  bool progress_bar = false;
  std::chrono::milliseconds lookup_timeout{};
  std::chrono::milliseconds stall_timeout{};
  std::set<std::string> ca_bundles;
  std::string ca_folder;
  std::string http_proxy;  // libcurl reads every other proxy variable by itself.
};

Settings read_settings(const HubOptions& options);

// Only the certificates and the proxy, for requests to other servers than the Hub.
Settings read_network_settings();

// Replaces a leading "~", which no shell does inside a variable or a YAML file.
std::filesystem::path expand_home(const std::string& path);

}  // namespace tokenmill::hub
