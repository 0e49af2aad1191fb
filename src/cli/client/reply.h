#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"

namespace tokenmill {

// How one streamed request went. Times are seconds from the start of the run.
struct Reply {
  double sent = 0;
  std::vector<double> chunks;  // When each piece of output came. Not empty unless it failed.
  std::string text;
  std::string reasoning;
  std::string finish_reason;
  std::optional<int> prompt_tokens;  // Both as the server counted, if it did.
  std::optional<int> output_tokens;
  std::string error;  // Empty unless it failed.

  double time_to_first_token() const { return chunks.empty() ? 0 : chunks.front() - sent; }
  double latency() const { return chunks.empty() ? 0 : chunks.back() - sent; }
  std::vector<double> gaps() const;
};

// Reads the server-sent events of either OpenAI endpoint, however their bytes are cut up.
class ReplyReader {
 public:
  explicit ReplyReader(double sent) { reply_.sent = sent; }

  void feed(std::string_view bytes, double now);
  const Reply& so_far() const { return reply_; }

  // `transfer_error` is empty if the response arrived whole.
  Reply finish(long status, std::string_view transfer_error);

 private:
  void read_line(std::string_view line);
  void read_event(const Json& event);
  void read_choice(const Json& choice);
  std::string find_fault(long status, std::string_view transfer_error) const;

  Reply reply_;
  double now_ = 0;
  std::string line_;
  std::string beginning_;  // Of the body, to explain one that is no stream.
  bool has_ended_ = false;
};

// The words of an error's body, or else its beginning.
std::string error_message(std::string_view body);

// Such as "HTTP 400: The prompt is too long."
std::string describe_refusal(long status, std::string_view body);

}  // namespace tokenmill
