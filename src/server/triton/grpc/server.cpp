#include "server/triton/grpc/server.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <pthread.h>

#include <thread>

#include "server/triton/grpc/methods.h"

namespace tokenmill::triton {
namespace {

constexpr const char* kServiceName = "inference.GRPCInferenceService";

std::shared_ptr<grpc::ServerCredentials> credentials(const GrpcSettings& settings) {
  if (settings.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls(
      settings.client_authorities.empty()
          ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
          : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  tls.pem_root_certs = settings.client_authorities;
  tls.pem_key_cert_pairs.push_back({settings.private_key, settings.certificate});
  return grpc::SslServerCredentials(tls);
}

// It reads messages as bytes, so that a malformed one fails its own request and not its stream.
// The thread is our own: those behind gRPC's callback API doze for 100 ms at a time when idle.
class QueueServer final : public GrpcServer {
 public:
  QueueServer(const GrpcSettings& settings, Service& service)
      : admits_(settings.admits), service_(service) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    for (const auto& [name, value] : settings.channel_arguments) {
      builder.AddChannelArgument(name, value);
    }
    builder.SetMaxReceiveMessageSize(settings.max_message_bytes);
    builder.AddListeningPort(settings.address, credentials(settings));
    builder.RegisterAsyncGenericService(&generic_);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    open_queue_ = {queue_.get(), [](grpc::ServerCompletionQueue* queue) { queue->Shutdown(); }};
    if (server_) expect_call(open_queue_);
    thread_ = std::thread([this] { run(); });
  }

  ~QueueServer() override { stop({}); }

  bool is_listening() const { return server_ != nullptr; }

  void set_ready(bool is_ready) override {
    for (const char* name : {"", kServiceName}) {
      server_->GetHealthCheckService()->SetServingStatus(name, is_ready);
    }
  }

  void stop(std::chrono::milliseconds grace) final {
    if (!thread_.joinable()) return;
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + grace);
    open_queue_.reset();
    thread_.join();
  }

 private:
  void run() {
    pthread_setname_np(pthread_self(), "grpc");
    void* tag = nullptr;
    for (bool is_ok = false; queue_->Next(&tag, &is_ok);) {
      const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
      (*completion)(is_ok);
    }
  }

  void expect_call(const OpenQueue& queue) {
    Call::expect(generic_, queue, [this, queue](Call& call) {
      expect_call(queue);
      dispatch(call);
    });
  }

  void dispatch(Call& call) {
    const std::string prefix = std::string("/") + kServiceName + "/";
    const std::string& path = call.method();
    const std::string method = path.starts_with(prefix) ? path.substr(prefix.size()) : "";
    if (method != "ServerLive" && method != "ServerReady" && !admits_(call.metadata())) {
      return call.close({grpc::StatusCode::UNAUTHENTICATED,
                         "The call needs the metadata 'authorization: Bearer KEY'."});
    }
    if (method == "ModelStreamInfer") return serve_stream_infer(call, service_);
    if (method == "ModelInfer") return serve_infer(call, service_);
    serve_query(call, method, service_);
  }

  std::function<bool(const GrpcSettings::Metadata&)> admits_;
  Service& service_;
  grpc::AsyncGenericService generic_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  OpenQueue open_queue_;
  std::unique_ptr<grpc::Server> server_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<GrpcServer> start_grpc_server(const GrpcSettings& settings, Service& service) {
  auto server = std::make_unique<QueueServer>(settings, service);
  return server->is_listening() ? std::move(server) : nullptr;
}

}  // namespace tokenmill::triton
