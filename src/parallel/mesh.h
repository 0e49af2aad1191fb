#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/collectives.h"
#include "parallel/layout.h"
#include "parallel/link.h"

namespace tokenmill::parallel {

// All that one rank sends and receives during steps. One thread uses it.
class Mesh final : public Collectives {
 public:
  // Says why a link has broken, given what the link itself knows.
  using Diagnose = std::function<std::string(int other, const std::string& symptom)>;

  // `links` are by rank, and null where the layout has none.
  Mesh(const Layout& layout, int rank, std::vector<std::unique_ptr<Link>> links, Diagnose diagnose);

  void pass_on(const Block& block) override;
  void take_over(const Block& block) override;

  // Commands go from rank 0 to the others, in order with all else that it sends them.
  void send_command(int rank, std::span<int32_t> words);
  void receive_command(std::vector<int32_t>& words);

  // Makes every wait throw. Any thread may call it.
  void interrupt();

 private:
  void trade(std::span<const Block> to, std::span<const Block> from) override;
  template <class Action>
  void use_link(int other, const Action& action);

  Layout layout_;
  int rank_;
  std::vector<std::unique_ptr<Link>> links_;
  Diagnose diagnose_;
};

}  // namespace tokenmill::parallel
