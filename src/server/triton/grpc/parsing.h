#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace tokenmill::triton {

// False for malformed bytes, and for more fields than any true request has: two bytes of them can
// take a hundred times that in memory.
bool parse_request(const std::string& bytes, google::protobuf::Message& request);

}  // namespace tokenmill::triton
