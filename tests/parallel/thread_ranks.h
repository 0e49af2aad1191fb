#pragma once

#include <gtest/gtest.h>

#include <list>
#include <memory>
#include <thread>
#include <vector>

#include "parallel/mesh.h"
#include "parallel/network.h"
#include "parallel/shared_memory.h"

namespace tokenmill::parallel {

// A group whose ranks are threads, over the real links. Its hosts meet on loopback.
class ThreadRanks {
 public:
  ThreadRanks(const Layout& layout, size_t stage_bytes) : layout_(layout), meshes_(layout.ranks()) {
    const int ranks = layout.ranks();
    std::vector<Descriptor> files(layout.hosts());
    for (Descriptor& file : files) file = SharedMemory::create();
    std::vector<std::vector<Network::Address>> addresses(ranks,
                                                         std::vector<Network::Address>(ranks));
    for (int rank = 0; rank < ranks; ++rank) {
      memories_.push_back(std::make_unique<SharedMemory>(files[layout.host_of(rank)], layout, rank,
                                                         stage_bytes, /*spins=*/false));
      if (layout.hosts() == 1) continue;
      networks_.push_back(
          std::make_unique<Network>(layout, rank, "127.0.0.1", std::chrono::seconds(60)));
      for (int other = 0; other < ranks; ++other) {
        if (is_remote(rank, other)) addresses[rank][other] = networks_[rank]->address_for(other);
      }
    }
    on_each([&](int rank) {
      std::vector<std::unique_ptr<Link>> links(ranks);
      for (int other = 0; other < ranks; ++other) {
        if (!layout.are_linked(rank, other)) continue;
        links[other] = is_remote(rank, other)
                           ? networks_[rank]->link_to(other, addresses[other][rank])
                           : memories_[rank]->link_to(other);
      }
      meshes_[rank] = std::make_unique<Mesh>(
          layout, rank, std::move(links), [](int, const std::string& symptom) { return symptom; });
    });
  }

  Mesh& mesh(int rank) { return *meshes_[rank]; }

  // Calls body(rank) on a thread for each, and waits. What one throws fails the test.
  template <class Body>
  void on_each(const Body& body) {
    std::list<std::jthread> threads;
    for (int rank = 0; rank < layout_.ranks(); ++rank) {
      threads.emplace_back([&, rank] {
        try {
          body(rank);
        } catch (const std::exception& error) {
          ADD_FAILURE() << "rank " << rank << ": " << error.what();
          for (const std::unique_ptr<Mesh>& mesh : meshes_) {
            if (mesh) mesh->interrupt();
          }
        }
      });
    }
  }

 private:
  bool is_remote(int a, int b) const {
    return layout_.are_linked(a, b) && layout_.host_of(a) != layout_.host_of(b);
  }

  Layout layout_;
  std::vector<std::unique_ptr<SharedMemory>> memories_;
  std::vector<std::unique_ptr<Network>> networks_;
  std::vector<std::unique_ptr<Mesh>> meshes_;
};

}  // namespace tokenmill::parallel
