#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The conventions by which GGUF files are named.
namespace tokenmill::gguf {

// For any of NAME-00001-of-0000N.gguf, all N names in order. For another name, itself.
std::vector<std::string> part_names(const std::string& name);

// The files under `folder`, down to one subfolder, relative to it. None if it cannot be read.
std::vector<std::string> files_under(const std::filesystem::path& folder);

// Those of `files` that hold a language model, or the first part of one.
std::vector<std::string> models_among(const std::vector<std::string>& files);

// The model that `wanted` names: a quantization such as Q4_K_M in either case, a file, or if empty
// any. Throws Error, naming `place`, if several match.
std::optional<std::string> choose_model(const std::vector<std::string>& files,
                                        std::string_view wanted, std::string_view place);

// Throws Error, with the models that `place` has instead.
[[noreturn]] void throw_no_such_model(const std::vector<std::string>& files,
                                      std::string_view wanted, std::string_view place);

// What publishers usually call that model in a repository, for when it cannot be listed.
std::vector<std::string> usual_names(std::string_view repository, std::string_view wanted);

}  // namespace tokenmill::gguf
