#include "parallel/child_process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <future>

#include "base/error.h"

namespace tokenmill::parallel {
namespace {

namespace fs = std::filesystem;

// Returns the error's number, or 0.
int spawn(const std::vector<std::string>& command, const std::vector<const Descriptor*>& given,
          pid_t& id) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(const_cast<char*>(word.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  const int end = ChildProcess::kFirstDescriptor + static_cast<int>(given.size());
  std::vector<Descriptor> copies;  // Out of the way of the numbers that they will take.
  for (int number = ChildProcess::kFirstDescriptor; const Descriptor* descriptor : given) {
    copies.emplace_back(fcntl(descriptor->get(), F_DUPFD_CLOEXEC, end));
    posix_spawn_file_actions_adddup2(&actions, copies.back().get(), number++);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, end);

  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&blocked, signal);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  const int error =
      posix_spawnp(&id, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

ChildProcess::ChildProcess(const std::vector<std::string>& command,
                           const std::vector<const Descriptor*>& descriptors,
                           std::chrono::milliseconds grace)
    : grace_(grace) {
  std::promise<int> outcome;
  std::future<int> spawned = outcome.get_future();
  parent_ = std::jthread([&, outcome = std::move(outcome)]() mutable {
    const int error = spawn(command, descriptors, id_);
    outcome.set_value(error);
    if (error == 0) await_end();
  });
  if (const int error = spawned.get(); error != 0) {
    errno = error;
    throw Error("cannot run {}: {}", command.front(), errno_message());
  }
}

ChildProcess::~ChildProcess() {
  {
    std::unique_lock lock(mutex_);
    ended_.wait_for(lock, grace_, [this] { return has_ended_; });
  }
  kill();
}

void ChildProcess::kill() {
  const std::lock_guard lock(mutex_);
  if (!has_ended_) ::kill(id_, SIGKILL);
}

void ChildProcess::await_end() {
  siginfo_t ending{};
  while (waitid(P_PID, id_, &ending, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  const std::lock_guard lock(mutex_);
  waitpid(id_, nullptr, WNOHANG);
  has_ended_ = true;
  ended_.notify_all();
}

void end_with_parent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

fs::path own_program() {
  Dl_info code{};
  dladdr(reinterpret_cast<const void*>(&own_program), &code);
  if (code.dli_fname != nullptr && fs::path(code.dli_fname).extension() == ".so") {
    return fs::absolute(code.dli_fname).parent_path() / "bin" / "tokenmill";
  }
  const fs::path running = fs::read_symlink("/proc/self/exe");
  const fs::path beside = running.parent_path() / "tokenmill";
  return fs::exists(beside) ? beside : running;
}

}  // namespace tokenmill::parallel
