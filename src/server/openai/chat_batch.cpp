#include "server/openai/chat_batch.h"

#include <mutex>
#include <utility>
#include <vector>

#include "base/json.h"
#include "frontend/request_bounds.h"
#include "server/http/local_exchange.h"

namespace tokenmill::openai {
namespace {

void add_counts(Json& total, const Json& counts) {
  for (const auto& [name, count] : counts.items()) {
    if (count.is_object()) add_counts(total[name], count);
    if (count.is_number()) total[name] = total.value(name, int64_t{0}) + count.get<int64_t>();
  }
}

Json merge(const std::vector<std::string>& replies) {
  Json whole = parse_json(replies.front());
  for (size_t i = 1; i < replies.size(); ++i) {
    Json reply = parse_json(replies[i]);
    Json& choice = reply["choices"].front();
    choice["index"] = i;
    whole["choices"].push_back(std::move(choice));
    add_counts(whole["usage"], reply["usage"]);
  }
  whole["prompt_token_ids"] = nullptr;  // They would be the first conversation's.
  return whole;
}

// Answers the client once every conversation has its reply, or with the first failure.
class Gathering : public std::enable_shared_from_this<Gathering> {
 public:
  Gathering(std::shared_ptr<http::Exchange> client, size_t count)
      : client_(std::move(client)), replies_(count), missing_(count) {}

  std::shared_ptr<http::Exchange> add_member(size_t index) {
    auto member = std::make_shared<http::LocalExchange>(
        http::Request{}, [self = shared_from_this(), index](http::Response reply) {
          self->receive(index, std::move(reply));
        });
    const std::lock_guard lock(mutex_);
    members_.push_back(member);
    return member;
  }

  // Stops the conversations. Returns the client, unless it has been answered.
  std::shared_ptr<http::Exchange> abandon() {
    std::unique_lock lock(mutex_);
    auto client = std::exchange(client_, nullptr);
    const auto members = std::exchange(members_, {});
    lock.unlock();
    for (const auto& weak : members) {
      if (const auto member = weak.lock()) member->disconnect();
    }
    return client;
  }

 private:
  void receive(size_t index, http::Response reply) {
    if (reply.status == 200) {
      const std::lock_guard lock(mutex_);
      replies_[index] = std::move(reply.body);
      if (--missing_ > 0) return;
      reply.body = dump_json(merge(replies_));
    }
    if (const auto client = abandon()) client->respond(std::move(reply));
  }

  std::mutex mutex_;
  std::shared_ptr<http::Exchange> client_;
  std::vector<std::weak_ptr<http::LocalExchange>> members_;
  std::vector<std::string> replies_;
  size_t missing_;
};

void check_shape(const Call& call) {
  const Field& body = call.body;
  const auto refuse_if = [](bool is_used, const char* field, const char* what) {
    if (is_used) throw InvalidRequest(field, "'{}' {} in a batch of chats.", field, what);
  };
  refuse_if(body["stream"].value_or(false), "stream", "must be false");
  refuse_if(body["n"].value_or(1) != 1, "n", "must be 1");
  refuse_if(static_cast<bool>(body["prompt_logprobs"]), "prompt_logprobs", "is not supported");
  const Field chats = body["messages"];
  refuse_if(chats.size() == 0, "messages", "must hold at least one conversation");
  for (size_t i = 0; i < chats.size(); ++i) {
    if (!chats.item(i).is_list()) chats.item(i).refuse("a list of messages");
  }
  call.model.check_sequence_count(static_cast<int64_t>(chats.size()), "messages");
  for (const auto& [name, value] : body.json().items()) {
    if (name == "messages") continue;
    check_copies(dump_json(value).size(), std::ssize(chats.json()), name, call.model.options());
  }
}

[[noreturn]] void blame_conversation(const InvalidRequest& error, size_t index) {
  std::string field = error.field();
  constexpr std::string_view kMessages = "messages";
  if (field.starts_with(kMessages)) field.insert(kMessages.size(), fmt::format("[{}]", index));
  throw InvalidRequest(field, "{} (In conversation {}.)", error.what(), index);
}

}  // namespace

void create_chat_batch(const Call& call) {
  check_shape(call);
  Json body = call.body.json();
  Json chats = std::move(body["messages"]);
  const auto gathering = std::make_shared<Gathering>(call.exchange, chats.size());
  for (size_t i = 0; i < chats.size(); ++i) {
    body["messages"] = std::move(chats[i]);
    const Call one{gathering->add_member(i), call.model, Field(&body), call.id, call.arrival};
    try {
      create_chat_completion(one);
    } catch (const InvalidRequest& error) {
      gathering->abandon();
      blame_conversation(error, i);
    } catch (...) {
      gathering->abandon();
      throw;
    }
  }
  call.exchange->on_disconnect([weak = std::weak_ptr(gathering)] {
    if (const auto running = weak.lock()) running->abandon();
  });
}

}  // namespace tokenmill::openai
