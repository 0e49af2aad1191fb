#pragma once

#include <curl/curl.h>

#include <cstdio>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tokenmill {

struct Target {
  std::string url;
  std::vector<std::string> headers;  // Each as "Name: value".
  bool insecure = false;             // Takes any certificate.
};

// One HTTP request: a GET, unless it is given a body.
class Transfer {
 public:
  using Sink = std::function<void(std::string_view bytes)>;

  // A request may wait long behind the others on an overloaded server.
  static constexpr long kCallSeconds = 6L * 60 * 60;

  Transfer(const Target& target, long timeout_seconds, Sink sink);
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  CURL* handle() const { return curl_.get(); }

  // `body` and `file` must outlive this.
  void post(const std::string& body);
  void put(std::FILE* file, curl_off_t bytes);

  // It is asked with each piece that arrives, and about once a second.
  void stop_when(std::function<bool()> should_stop);

  // Runs it on this thread. Returns what went wrong, or nothing if a response arrived whole.
  std::string perform() const;

  // 0 if no response came.
  long status() const;

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }

  static size_t receive(char* bytes, size_t, size_t size, Transfer* self);
  static int poll(Transfer* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t);
  void add_header(const char* line);

  Sink sink_;
  std::function<bool()> should_stop_;
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> curl_{curl_easy_init(), curl_easy_cleanup};
};

bool is_url(std::string_view text);

// For messages: a query may hold a signature or a key.
std::string_view without_query(std::string_view url);

// The body of a successful GET. Throws Error.
std::string fetch(const Target& target, long timeout_seconds = 60);

}  // namespace tokenmill
