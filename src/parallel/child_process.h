#pragma once

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "parallel/descriptor.h"

namespace tokenmill::parallel {

// A process that this one has started. It gets no SIGINT or SIGTERM, so that a signal to the whole
// group of processes leaves rank 0 to finish its requests.
class ChildProcess {
 public:
  // The descriptors that a child is given take the numbers from this one.
  static constexpr int kFirstDescriptor = 3;

  // `command` starts with a path, or a name on PATH. When this is destroyed, the child has `grace`
  // to end by itself. Throws Error.
  ChildProcess(const std::vector<std::string>& command,
               const std::vector<const Descriptor*>& descriptors, std::chrono::milliseconds grace);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Any thread may call it.
  void kill();

 private:
  void await_end();

  std::chrono::milliseconds grace_;
  pid_t id_ = 0;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;  // Then its number may have gone to another process.
  // To the kernel, a child's parent is the thread that started it. So that one waits for it.
  std::jthread parent_;
};

// For a child: it is killed when its parent ends, even if it is frozen then.
void end_with_parent();

// The tokenmill program that belongs with this code, which may be in a Python module.
std::filesystem::path own_program();

}  // namespace tokenmill::parallel
