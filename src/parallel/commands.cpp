#include "parallel/commands.h"

#include <algorithm>
#include <concepts>
#include <cstring>
#include <type_traits>

#include "base/error.h"
#include "base/rounding.h"

namespace tokenmill::parallel {
namespace {

[[noreturn]] void refuse(const char* why) { throw Error("rank 0 sent a command that {}", why); }

// Hosts share an instruction set, and so the order of a number's bytes.
template <class Item>
concept Plain = std::has_unique_object_representations_v<Item> && !std::is_pointer_v<Item>;

// The members of each part, in order, for reading and writing alike.
template <class Part, class Stream>
void pass(Part& part, Stream& stream) {
  using Kind = std::remove_const_t<Part>;
  if constexpr (std::same_as<Kind, StepPlan>) {
    stream(part.tokens, part.sequences, part.page_tables, part.logit_rows, part.page_copies,
           part.images, part.rotary_positions, part.token_types);
  } else if constexpr (std::same_as<Kind, ImageSpan>) {
    stream(part.first_row, part.row_count, part.first_token);
  } else if constexpr (std::same_as<Kind, RunStep>) {
    pass(part.plan, stream);
  } else if constexpr (std::same_as<Kind, ReleasePages>) {
    stream(part.pages);
  } else if constexpr (std::same_as<Kind, LoadAdapter>) {
    stream(part.id, part.max_rank, part.folder);
  } else if constexpr (std::same_as<Kind, UnloadAdapter>) {
    stream(part.id);
  } else {
    static_assert(std::same_as<Kind, CollectStep>);
  }
}

class Writer {
 public:
  Writer(size_t kind, std::vector<int32_t>& words) : words_(words) {
    words_.assign(1, static_cast<int32_t>(kind));
  }

  void operator()(const auto&... members) { (put(members), ...); }

 private:
  void put(int32_t number) { words_.push_back(number); }

  void put(const std::vector<ImageSpan>& spans) {
    put(static_cast<int32_t>(spans.size()));
    for (const ImageSpan& span : spans) pass(span, *this);
  }

  template <class List>
    requires Plain<typename List::value_type>
  void put(const List& list) {
    put(static_cast<int32_t>(list.size()));
    if (list.empty()) return;
    const size_t bytes = std::span(list).size_bytes();
    const size_t first = words_.size();
    words_.resize(first + divide_up(bytes, sizeof(int32_t)));
    std::memcpy(&words_[first], list.data(), bytes);
  }

  std::vector<int32_t>& words_;
};

class Reader {
 public:
  explicit Reader(std::span<const int32_t> words) : left_(words) {}

  void operator()(auto&... members) { (get(members), ...); }
  bool is_at_end() const { return left_.empty(); }

 private:
  std::span<const int32_t> take(size_t count) {
    if (count > left_.size()) refuse("is cut short");
    const std::span<const int32_t> taken = left_.first(count);
    left_ = left_.subspan(count);
    return taken;
  }

  size_t take_count() { return static_cast<uint32_t>(take(1).front()); }
  void get(int32_t& number) { number = take(1).front(); }

  void get(std::vector<ImageSpan>& spans) {
    for (size_t count = take_count(); count > 0; --count) pass(spans.emplace_back(), *this);
  }

  template <class List>
  void get(List& list) {
    const size_t count = take_count();
    const size_t bytes = count * sizeof(typename List::value_type);
    const std::span<const int32_t> words = take(divide_up(bytes, sizeof(int32_t)));
    list.resize(count);
    if (count > 0) std::memcpy(static_cast<void*>(list.data()), words.data(), bytes);
  }

  std::span<const int32_t> left_;
};

// The back end checks the rest: tokens, pages, and the size of the step.
void check_plan(const StepPlan& plan) {
  const int64_t rows = std::ssize(plan.tokens);
  int64_t next_row = 0;
  for (const SequenceSpan& span : plan.sequences) {
    if (span.first_row != next_row || span.row_count <= 0 || span.first_position < 0 ||
        span.first_position > INT32_MAX - span.row_count) {
      refuse("has a misplaced sequence");
    }
    if (span.table_offset < 0 || span.table_length < 0 ||
        int64_t{span.table_offset} + span.table_length > std::ssize(plan.page_tables)) {
      refuse("has a sequence without its page table");
    }
    next_row += span.row_count;
  }
  if (rows == 0 || next_row != rows) refuse("has rows of no sequence");
  const auto exists = [rows](int32_t row) { return row >= 0 && row < rows; };
  if (!std::ranges::all_of(plan.logit_rows, exists) ||
      std::ranges::adjacent_find(plan.logit_rows, std::greater_equal()) != plan.logit_rows.end()) {
    refuse("asks for the logits of wrong rows");
  }
  for (const int64_t size : {std::ssize(plan.rotary_positions), std::ssize(plan.token_types)}) {
    if (size != 0 && size != rows) refuse("describes only some of its rows");
  }
}

template <size_t kKind = 0>
Command empty_command(int32_t kind) {
  if constexpr (kKind == std::variant_size_v<Command>) {
    refuse("is of no known kind");
  } else {
    return kind == kKind ? Command(std::in_place_index<kKind>) : empty_command<kKind + 1>(kind);
  }
}

}  // namespace

void encode(const Command& command, std::vector<int32_t>& words) {
  Writer writer(command.index(), words);
  std::visit([&](const auto& held) { pass(held, writer); }, command);
}

void encode(const StepPlan& plan, std::vector<int32_t>& words) {
  Writer writer(Command(RunStep()).index(), words);
  pass(plan, writer);
}

Command decode(std::span<const int32_t> words) {
  Reader reader(words);
  int32_t kind = 0;
  reader(kind);
  Command command = empty_command(kind);
  std::visit([&](auto& held) { pass(held, reader); }, command);
  if (!reader.is_at_end()) refuse("goes on after its end");
  if (const auto* step = std::get_if<RunStep>(&command)) check_plan(step->plan);
  return command;
}

}  // namespace tokenmill::parallel
