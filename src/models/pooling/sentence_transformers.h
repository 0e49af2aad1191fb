#pragma once

#include <filesystem>

#include "models/pooling/recipe.h"

namespace tokenmill {

bool has_sentence_transformers_files(const std::filesystem::path& folder);

// Follows modules.json and the files that it leads to. Throws Error for a module that we lack.
PoolingRecipe read_sentence_transformers(const std::filesystem::path& folder);

}  // namespace tokenmill
