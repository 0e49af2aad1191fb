#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "parallel/layout.h"
#include "parallel/link.h"

namespace tokenmill::parallel {

// The links to the ranks of other hosts, through Gloo. Each has a socket of its own, which listens
// only until it is connected. Everything here throws Error.
class Network {
 public:
  using Address = std::vector<char>;

  // Listens at `own_address`, which is numeric. `patience` bounds the wait of link_to().
  Network(const Layout& layout, int rank, const std::string& own_address,
          std::chrono::milliseconds patience);
  ~Network();

  // Where `other` is to connect.
  Address address_for(int other);
  // Waits for `other` to do the same, so all ranks must go through theirs in ascending order.
  std::unique_ptr<Link> link_to(int other, const Address& theirs);

 private:
  struct Gloo;
  std::unique_ptr<Gloo> gloo_;
  int stages_;
};

}  // namespace tokenmill::parallel
