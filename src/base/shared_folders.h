#pragma once

#include <filesystem>
#include <system_error>

// A cache on a volume that several users may write must stay so, whatever the first one's umask.
// Nothing is opened up under a sticky folder such as /tmp, where users keep their files apart.
namespace tokenmill {

// Creates what is missing of `path`. Whoever may write a folder may write the new one within it.
std::error_code create_shared_folders(const std::filesystem::path& path);

// Lets whoever may write `folder` read and write this open file. Does nothing to another's file.
void share_like_folder(int descriptor, const std::filesystem::path& folder);

}  // namespace tokenmill
