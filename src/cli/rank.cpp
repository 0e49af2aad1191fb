#include "cli/rank.h"

#include <mutex>

#include "base/log.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/shutdown.h"
#include "engine/model_choice.h"
#include "engine/ranks/follower.h"
#include "frontend/loading.h"

namespace tokenmill {
namespace {

using parallel::Ending;

// A rank may be deep in loading or in a step, and has nothing to save, so it leaves at once.
[[noreturn]] void leave_quietly(const Ending& ending) {
  leave(ending.is_failure ? kFailureStatus : 0);
}

[[noreturn]] void leave_with_reason(const Ending& ending) {
  // The main thread may hear of the ending too.
  static std::mutex first_only;
  first_only.lock();
  if (ending.is_failure) leave(report_failure(ending.reason.c_str(), kFailureStatus));
  log::info("Host 0 has stopped: exiting");
  leave(0);
}

}  // namespace

void serve_as_other_host(const Options& options) {
  try {
    follow_host_0(options, leave_with_reason);
  } catch (const Error& error) {
    leave_with_reason({true, error.what()});
  }
  leave_with_reason({});
}

void run_rank(std::span<const std::string> arguments) {
  parallel::Group group(parallel::Seat::from_text(arguments.empty() ? "" : arguments.front()),
                        leave_quietly);
  try {
    const Options options = read_model_arguments(arguments.subspan(1), "").value();
    follow(group, options.engine, describe_model(options.engine, options.source.model));
  } catch (const std::exception& error) {
    leave_quietly(group.fail(error.what()));
  }
  leave(0);
}

}  // namespace tokenmill
