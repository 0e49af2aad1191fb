#include "checkpoint/pickle/zip.h"

#include <algorithm>

#include "checkpoint/byte_reader.h"

namespace tokenmill {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::string_view kMemberMark = "PK\3\4";
constexpr std::string_view kEntryMark = "PK\1\2";
constexpr std::string_view kEndMark = "PK\5\6";
constexpr std::string_view kZip64LocatorMark = "PK\6\7";
constexpr std::string_view kZip64EndMark = "PK\6\6";
constexpr size_t kEndBytes = 22;
constexpr size_t kZip64LocatorBytes = 20;
constexpr uint16_t kZip64Field = 1;

void expect(ByteReader& reader, std::string_view mark) {
  if (reader.text(mark.size()) != mark) throw Error("the ZIP archive is damaged");
}

struct Directory {
  uint64_t entries = 0;
  uint64_t offset = 0;
};

Directory read_zip64_end(Bytes archive, uint64_t offset) {
  ByteReader end(archive, offset);
  expect(end, kZip64EndMark);
  end.take(28);  // Record size, versions and disks.
  const auto entries = end.read<uint64_t>();
  end.take(8);  // The directory's size.
  return {entries, end.read<uint64_t>()};
}

Directory find_directory(Bytes archive) {
  // Only a comment may follow the end record.
  const size_t start = archive.size() - std::min(archive.size(), kEndBytes + UINT16_MAX);
  const size_t found = ByteReader(archive, start).text(archive.size() - start).rfind(kEndMark);
  if (found == std::string_view::npos || start + found + kEndBytes > archive.size()) {
    throw Error("the file is cut off; download it again");
  }

  if (start + found >= kZip64LocatorBytes) {
    ByteReader locator(archive, start + found - kZip64LocatorBytes);
    if (locator.text(kZip64LocatorMark.size()) == kZip64LocatorMark) {
      locator.take(4);  // The disk.
      return read_zip64_end(archive, locator.read<uint64_t>());
    }
  }
  ByteReader end(archive, start + found + 10);
  const auto entries = end.read<uint16_t>();
  end.take(4);  // The directory's size.
  return {entries, end.read<uint32_t>()};
}

struct Entry {
  std::string_view name;
  uint64_t size = 0;
  uint64_t stored_size = 0;
  uint64_t offset = 0;
};

// Values too large for their fields are among the extra ones.
void read_zip64_values(ByteReader extras, Entry& entry) {
  while (extras.remaining() >= 4) {
    const auto kind = extras.read<uint16_t>();
    ByteReader values(extras.take(extras.read<uint16_t>()));
    if (kind != kZip64Field) continue;
    for (uint64_t* value : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (*value == UINT32_MAX) *value = values.read<uint64_t>();
    }
  }
}

Entry read_entry(ByteReader& directory) {
  Entry entry;
  expect(directory, kEntryMark);
  directory.take(6);  // Versions and flags.
  const auto method = directory.read<uint16_t>();
  directory.take(8);  // Time and checksum.
  entry.stored_size = directory.read<uint32_t>();
  entry.size = directory.read<uint32_t>();
  const auto name_size = directory.read<uint16_t>();
  const auto extras_size = directory.read<uint16_t>();
  const auto comment_size = directory.read<uint16_t>();
  directory.take(8);  // Disk and attributes.
  entry.offset = directory.read<uint32_t>();
  entry.name = directory.text(name_size);
  read_zip64_values(ByteReader(directory.take(extras_size)), entry);
  directory.take(comment_size);
  if (method != 0) throw Error("{} is compressed, which torch.save never does", entry.name);
  return entry;
}

Bytes data_of(const Entry& entry, Bytes archive) {
  ByteReader member(archive, entry.offset);
  expect(member, kMemberMark);
  member.take(22);  // What the directory has already said.
  const auto name_size = member.read<uint16_t>();
  const auto extras_size = member.read<uint16_t>();
  member.take(name_size + extras_size);
  return member.take(entry.size);
}

}  // namespace

std::map<std::string_view, Bytes> read_zip(Bytes archive) {
  const Directory directory = find_directory(archive);
  ByteReader reader(archive, directory.offset);
  std::map<std::string_view, Bytes> members;
  for (uint64_t index = 0; index < directory.entries; ++index) {
    const Entry entry = read_entry(reader);
    members.emplace(entry.name, data_of(entry, archive));
  }
  return members;
}

}  // namespace tokenmill
