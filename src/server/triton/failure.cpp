#include "server/triton/failure.h"

#include "base/log.h"
#include "engine/engine_loop.h"
#include "server/http/message.h"
#include "text/utf8.h"

namespace tokenmill::triton {

std::optional<Failure> failure_of(const std::function<void()>& action) {
  using enum Failure::Code;
  const auto failure = [](Failure::Code code, const std::exception& error) {
    return Failure{code, replace_invalid_utf8(error.what())};  // or protobuf would refuse it
  };
  try {
    action();
    return std::nullopt;
  } catch (const http::NotFound& error) {
    return failure(not_found, error);
  } catch (const InvalidRequest& error) {
    return failure(invalid, error);
  } catch (const EngineUnavailable& error) {
    return failure(unavailable, error);
  } catch (const Error& error) {
    return failure(internal, error);
  } catch (const std::exception& error) {
    log::error("A request failed: {}", error.what());
    return failure(internal, error);
  }
}

}  // namespace tokenmill::triton
