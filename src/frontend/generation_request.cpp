#include "frontend/generation_request.h"

namespace tokenmill {

const char* finish_reason_name(FinishReason reason) {
  switch (reason) {
    case FinishReason::stop:
      return "stop";
    case FinishReason::length:
      return "length";
    case FinishReason::abort:
      return "abort";
    case FinishReason::error:
      break;
  }
  return "error";
}

}  // namespace tokenmill
