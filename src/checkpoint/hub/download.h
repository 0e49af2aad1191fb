#pragma once

#include <filesystem>

#include "checkpoint/hub/hub_client.h"

namespace tokenmill::hub {

// Downloads `file` to `blob`, which appears only once it is whole and its checksum holds. Until
// then the bytes are in `blob`.incomplete, where a later run takes them up.
// The caller holds the blob's lock.
void download(HubClient& client, const RemoteFile& file, const std::filesystem::path& blob,
              bool progress_bar);

}  // namespace tokenmill::hub
