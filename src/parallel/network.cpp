#include "parallel/network.h"

#include <gloo/transport/context.h>
#include <gloo/transport/device.h>
#include <gloo/transport/tcp/device.h>

#include <atomic>
#include <mutex>
#include <optional>

namespace tokenmill::parallel {
namespace {

namespace transport = gloo::transport;

// An idle rank waits for as long as the server runs. The supervisor ends waits that are in vain.
constexpr std::chrono::hours kForever{24 * 365 * 100};
constexpr uint64_t kSlot = 0;

// Gloo's exceptions are not ours.
template <class Failure, class Action>
auto as_failure(const char* what, const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Failure("{}: {}", what, error.what());
  }
}

// A message on its way, which Gloo's thread reads or writes.
struct Parcel {
  std::vector<std::byte> bytes;
  std::unique_ptr<transport::UnboundBuffer> buffer;
  bool is_under_way = false;
};

class GlooLink final : public Link {
 public:
  // Up to `backlog` messages may wait for the receiver.
  GlooLink(std::shared_ptr<transport::Context> context, int other, int backlog)
      : context_(std::move(context)), other_(other), outgoing_(backlog) {}

  ~GlooLink() override {
    // So that Gloo's thread has let go of the parcels.
    try {
      context_->getPair(other_)->close();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it is closed either way.
    }
  }

  void send(const Scattered& message) override {
    as_failure<LinkBroken>("cannot send", [&] {
      Parcel& parcel = outgoing_[sent_++ % outgoing_.size()];
      if (parcel.is_under_way && !parcel.buffer->waitSend(kForever)) throw_closed();
      make_room(parcel, message.size());
      message.copy_to(parcel.bytes.data());
      parcel.buffer->send(other_, kSlot, 0, message.size());
      parcel.is_under_way = true;
    });
  }

  void expect(size_t bytes) override {
    as_failure<LinkBroken>("cannot receive", [&] {
      make_room(incoming_, bytes);
      incoming_.buffer->recv(other_, kSlot, 0, bytes);
      incoming_.is_under_way = true;
    });
  }

  void receive(const Scattered& message) override {
    if (!incoming_.is_under_way) expect(message.size());
    incoming_.is_under_way = false;
    as_failure<LinkBroken>("cannot receive", [&] {
      if (!incoming_.buffer->waitRecv(kForever)) throw_closed();
    });
    message.fill_from(incoming_.bytes.data());
  }

  void interrupt() override {
    const std::lock_guard lock(mutex_);
    is_interrupted_ = true;
    if (incoming_.buffer) incoming_.buffer->abortWaitRecv();
    for (const Parcel& parcel : outgoing_) {
      if (parcel.buffer) parcel.buffer->abortWaitSend();
    }
  }

 private:
  [[noreturn]] static void throw_closed() { throw LinkBroken("the link was closed"); }

  void make_room(Parcel& parcel, size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (is_interrupted_) throw_closed();
    if (parcel.bytes.size() >= bytes) return;
    parcel.buffer.reset();
    parcel.bytes.resize(bytes);
    parcel.buffer = context_->createUnboundBuffer(parcel.bytes.data(), bytes);
  }

  std::shared_ptr<transport::Context> context_;
  int other_;
  std::mutex mutex_;  // Keeps the buffers in place for interrupt().
  bool is_interrupted_ = false;
  Parcel incoming_;
  std::vector<Parcel> outgoing_;
  size_t sent_ = 0;
};

}  // namespace

struct Network::Gloo {
  std::shared_ptr<transport::Device> device;
  std::shared_ptr<transport::Context> context;
};

Network::Network(const Layout& layout, int rank, const std::string& own_address,
                 std::chrono::milliseconds patience)
    : gloo_(std::make_unique<Gloo>()), stages_(layout.stages) {
  as_failure<Error>(fmt::format("cannot use the address {}", own_address).c_str(), [&] {
    gloo_->device = transport::tcp::CreateDevice(own_address.c_str());
    gloo_->context = gloo_->device->createContext(rank, layout.ranks());
    gloo_->context->setTimeout(patience);
  });
}

Network::~Network() = default;

Network::Address Network::address_for(int other) {
  return as_failure<Error>("cannot listen for other hosts",
                           [&] { return gloo_->context->createPair(other)->address().bytes(); });
}

std::unique_ptr<Link> Network::link_to(int other, const Address& theirs) {
  as_failure<Error>(fmt::format("cannot connect to rank {}", other).c_str(),
                    [&] { gloo_->context->getPair(other)->connect(theirs); });
  // For each step in flight: the size of its plan, the plan, and the rows.
  return std::make_unique<GlooLink>(gloo_->context, other, 3 * stages_);
}

}  // namespace tokenmill::parallel
