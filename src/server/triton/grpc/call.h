#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "server/triton/grpc_module.h"

namespace tokenmill::triton {

// The tag of every operation. The queue's thread calls it, and deletes it.
using Completion = std::function<void(bool is_ok)>;

// The queue shuts down when the last copy goes. gRPC aborts if an operation starts after that.
using OpenQueue = std::shared_ptr<grpc::ServerCompletionQueue>;

// One call of any method, as bytes. Each message that it reads is a request, and it ends once the
// client has sent its last and all are answered. Only its own operations keep it alive, so a slow
// answer cannot hold up a shutdown. Any thread may call, and no call waits.
class Call : public std::enable_shared_from_this<Call> {
 public:
  // Runs on the queue's thread. Each request must be ended, by its number.
  using Reader = std::function<void(const std::shared_ptr<Call>& call, uint64_t request,
                                    const std::string& message)>;

  // Waits for the next client. `on_arrival` then calls read_one, read_all or close.
  static void expect(grpc::AsyncGenericService& service, const OpenQueue& queue,
                     std::function<void(Call&)> on_arrival);

  const std::string& method() const { return context_.method(); }
  GrpcSettings::Metadata metadata() const;

  void read_one(Reader reader);
  void read_all(Reader reader);

  void write(std::string message);
  void end_request(uint64_t request);
  // Cancels the open requests, sends what was written, and ends the call.
  void close(grpc::Status status);

  size_t unsent_bytes() const;
  void on_cancel(uint64_t request, std::function<void()> cancel);

 private:
  Completion* then(void (Call::*step)(bool));
  void on_read(bool is_ok);
  void on_written(bool is_ok);
  void on_done(bool is_ok);
  // Starts the operations that are due. The lock must be held.
  void advance();

  OpenQueue queue_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer incoming_;
  Reader reader_;
  bool is_unary_ = false;

  mutable std::mutex mutex_;
  std::deque<std::string> outbox_;
  size_t unsent_bytes_ = 0;
  std::map<uint64_t, std::function<void()>> open_requests_;  // with the ways to cancel them
  uint64_t requests_read_ = 0;
  std::optional<grpc::Status> status_;  // Set once nothing more is taken, in either direction.
  bool has_read_all_ = false;
  bool is_reading_ = false;
  bool is_writing_ = false;
  bool is_over_ = false;  // No operation may start.
};

grpc::Status to_status(const Failure& failure);

}  // namespace tokenmill::triton
