#pragma once

#include <span>
#include <string>

// `tokenmill bench`. Flags, summaries and result files are those of `vllm bench`. Each function
// takes the arguments after its command's name, and returns the exit status.
namespace tokenmill::bench {

int run(std::span<const std::string> arguments);

int run_serve(std::span<const std::string> arguments);
int run_latency(std::span<const std::string> arguments);
int run_throughput(std::span<const std::string> arguments);

}  // namespace tokenmill::bench
