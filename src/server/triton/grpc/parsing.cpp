#include "server/triton/grpc/parsing.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

namespace tokenmill::triton {
namespace {

namespace protobuf = google::protobuf;
using Wire = protobuf::internal::WireFormatLite;

constexpr int kMostFields = 100'000;

// Also those of the messages within. A fault is left for the parser to find.
void count_fields(protobuf::io::CodedInputStream& input, const protobuf::Descriptor& type,
                  int& count) {
  for (uint32_t tag = input.ReadTag(); tag != 0 && ++count <= kMostFields; tag = input.ReadTag()) {
    const protobuf::FieldDescriptor* field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    const protobuf::Descriptor* inner = field == nullptr ? nullptr : field->message_type();
    if (inner != nullptr && Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED) {
      const auto limit = input.ReadLengthAndPushLimit();
      count_fields(input, *inner, count);
      input.PopLimit(limit);
    } else if (Wire::GetTagWireType(tag) == Wire::WIRETYPE_START_GROUP) {
      count += kMostFields;  // The protocol has no groups, and one would hide its fields.
    } else if (!Wire::SkipField(&input, tag)) {
      return;
    }
  }
}

}  // namespace

bool parse_request(const std::string& bytes, protobuf::Message& request) {
  protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                       static_cast<int>(bytes.size()));
  int count = 0;
  count_fields(input, *request.GetDescriptor(), count);
  return count <= kMostFields && request.ParseFromString(bytes);
}

}  // namespace tokenmill::triton
