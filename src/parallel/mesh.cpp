#include "parallel/mesh.h"

#include <utility>

namespace tokenmill::parallel {
namespace {

// Far above the plan of the largest step.
constexpr uint64_t kMostCommandWords = uint64_t{1} << 28;

template <class Number>
Scattered bytes_of(std::span<Number> numbers) {
  return Scattered(std::as_writable_bytes(numbers));
}

}  // namespace

Mesh::Mesh(const Layout& layout, int rank, std::vector<std::unique_ptr<Link>> links,
           Diagnose diagnose)
    : Collectives(layout.shard_of(rank)),
      layout_(layout),
      rank_(rank),
      links_(std::move(links)),
      diagnose_(std::move(diagnose)) {}

template <class Action>
void Mesh::use_link(int other, const Action& action) {
  try {
    action(*links_[other]);
  } catch (const LinkBroken& broken) {
    throw Error("{}", diagnose_(other, broken.what()));
  }
}

// A chunk at a time, so that no rank waits to send while another waits to send to it.
void Mesh::trade(std::span<const Block> to, std::span<const Block> from) {
  const int own = shard().tensor_rank;
  const int size = shard().tensor_size;
  bool has_moved = true;
  for (size_t offset = 0; has_moved; offset += kChunkBytes) {
    has_moved = false;
    const auto for_each_chunk = [&](std::span<const Block> blocks, const auto& action) {
      for (int step = 1; step < size; ++step) {
        const int other = (own + step) % size;
        const Scattered chunk = Scattered(blocks[other]).part(offset, kChunkBytes);
        if (chunk.size() == 0) continue;
        has_moved = true;
        use_link(rank_ - own + other, [&](Link& link) { action(link, chunk); });
      }
    };
    for_each_chunk(from, [](Link& link, const Scattered& chunk) { link.expect(chunk.size()); });
    for_each_chunk(to, [](Link& link, const Scattered& chunk) { link.send(chunk); });
    for_each_chunk(from, [](Link& link, const Scattered& chunk) { link.receive(chunk); });
  }
}

void Mesh::pass_on(const Block& block) {
  use_link(layout_.after(rank_), [&](Link& link) { link.send(Scattered(block)); });
}

void Mesh::take_over(const Block& block) {
  use_link(layout_.before(rank_), [&](Link& link) { link.receive(Scattered(block)); });
}

void Mesh::send_command(int rank, std::span<int32_t> words) {
  use_link(rank, [&](Link& link) {
    uint64_t count = words.size();
    link.send(bytes_of(std::span(&count, 1)));
    link.send(bytes_of(words));
  });
}

void Mesh::receive_command(std::vector<int32_t>& words) {
  use_link(0, [&](Link& link) {
    uint64_t count = 0;
    link.receive(bytes_of(std::span(&count, 1)));
    if (count == 0 || count > kMostCommandWords) throw LinkBroken("a command of {} words", count);
    words.resize(count);
    link.receive(bytes_of(std::span(words)));
  });
}

void Mesh::interrupt() {
  for (const std::unique_ptr<Link>& link : links_) {
    if (link) link->interrupt();
  }
}

}  // namespace tokenmill::parallel
