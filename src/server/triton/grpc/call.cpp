#include "server/triton/grpc/call.h"

#include <utility>
#include <vector>

namespace tokenmill::triton {
namespace {

// Beyond these, a stream's further requests wait with the client.
constexpr size_t kMostOpenRequests = 1024;
constexpr size_t kMostUnsentBytes = size_t{16} << 20;

std::string take_bytes(grpc::ByteBuffer& buffer) {
  std::vector<grpc::Slice> slices;
  std::string bytes;
  if (buffer.Dump(&slices).ok()) {
    bytes.reserve(buffer.Length());
    for (const grpc::Slice& slice : slices) bytes.append(slice.begin(), slice.end());
  }
  buffer.Clear();
  return bytes;
}

}  // namespace

void Call::expect(grpc::AsyncGenericService& service, const OpenQueue& queue,
                  std::function<void(Call&)> on_arrival) {
  const auto call = std::make_shared<Call>();
  call->queue_ = queue;
  Completion* done = call->then(&Call::on_done);
  call->context_.AsyncNotifyWhenDone(done);
  const auto begin = [call, done, on_arrival = std::move(on_arrival)](bool is_ok) {
    if (is_ok) return on_arrival(*call);
    delete done;  // gRPC never returns it for a call that did not begin.
  };
  service.RequestCall(&call->context_, &call->stream_, queue.get(), queue.get(),
                      new Completion(begin));
}

Completion* Call::then(void (Call::*step)(bool)) {
  return new Completion([self = shared_from_this(), step](bool is_ok) { (*self.*step)(is_ok); });
}

GrpcSettings::Metadata Call::metadata() const {
  GrpcSettings::Metadata pairs;
  for (const auto& [key, value] : context_.client_metadata()) {
    pairs.emplace_back(std::string(key.data(), key.size()),
                       std::string(value.data(), value.size()));
  }
  return pairs;
}

void Call::read_one(Reader reader) {
  is_unary_ = true;
  read_all(std::move(reader));
}

void Call::read_all(Reader reader) {
  reader_ = std::move(reader);
  const std::lock_guard lock(mutex_);
  advance();
}

void Call::write(std::string message) {
  const std::lock_guard lock(mutex_);
  if (status_) return;
  unsent_bytes_ += message.size();
  outbox_.push_back(std::move(message));
  advance();
}

void Call::end_request(uint64_t request) {
  const std::lock_guard lock(mutex_);
  open_requests_.erase(request);
  advance();
}

void Call::close(grpc::Status status) {
  std::unique_lock lock(mutex_);
  if (!status_) status_ = std::move(status);
  const auto abandoned = std::exchange(open_requests_, {});
  advance();
  lock.unlock();
  for (const auto& [request, cancel] : abandoned) {
    if (cancel) cancel();
  }
}

size_t Call::unsent_bytes() const {
  const std::lock_guard lock(mutex_);
  return unsent_bytes_;
}

void Call::on_cancel(uint64_t request, std::function<void()> cancel) {
  std::unique_lock lock(mutex_);
  if (const auto open = open_requests_.find(request); open != open_requests_.end()) {
    open->second = std::move(cancel);
  } else if (status_) {
    lock.unlock();
    cancel();
  }
}

void Call::on_read(bool is_ok) {
  const std::string message = is_ok ? take_bytes(incoming_) : "";
  std::unique_lock lock(mutex_);
  is_reading_ = false;
  has_read_all_ = !is_ok || is_unary_;
  const bool is_request = is_ok && !status_;
  const uint64_t request = requests_read_++;
  if (is_request) open_requests_.emplace(request, nullptr);
  if (!is_ok && is_unary_ && !status_) {
    status_ = {grpc::StatusCode::INVALID_ARGUMENT, "The call has no request."};
  }
  advance();
  lock.unlock();
  if (is_request) reader_(shared_from_this(), request, message);
}

void Call::on_written(bool is_ok) {
  if (!is_ok) return on_done(false);
  const std::lock_guard lock(mutex_);
  is_writing_ = false;
  advance();
}

void Call::on_done(bool /*is_ok*/) {
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
  }
  close(grpc::Status::CANCELLED);
}

void Call::advance() {
  if (is_over_) return;
  if (has_read_all_ && open_requests_.empty() && !status_) status_ = grpc::Status::OK;
  if (!is_writing_ && !outbox_.empty()) {
    const grpc::Slice slice(outbox_.front());
    unsent_bytes_ -= slice.size();
    outbox_.pop_front();
    grpc::WriteOptions options;
    if (!outbox_.empty()) options.set_buffer_hint();  // The last of a run sends them all.
    is_writing_ = true;
    stream_.Write(grpc::ByteBuffer(&slice, 1), options, then(&Call::on_written));
  }
  if (status_) {
    if (is_writing_) return;
    is_over_ = true;
    return stream_.Finish(*status_, then(&Call::on_done));
  }
  const bool has_room =
      open_requests_.size() < kMostOpenRequests && unsent_bytes_ < kMostUnsentBytes;
  if (has_room && !is_reading_ && !has_read_all_) {
    is_reading_ = true;
    stream_.Read(&incoming_, then(&Call::on_read));
  }
}

grpc::Status to_status(const Failure& failure) {
  // It travels in a header, whose size clients limit.
  const std::string message = failure.message.substr(0, 2000);
  switch (failure.code) {
    using enum Failure::Code;
    case invalid:
      return {grpc::StatusCode::INVALID_ARGUMENT, message};
    case not_found:
      return {grpc::StatusCode::NOT_FOUND, message};
    case unavailable:
      return {grpc::StatusCode::UNAVAILABLE, message};
    case unsupported:
      return {grpc::StatusCode::UNIMPLEMENTED, message};
    case internal:
      break;
  }
  return {grpc::StatusCode::INTERNAL, message};
}

}  // namespace tokenmill::triton
