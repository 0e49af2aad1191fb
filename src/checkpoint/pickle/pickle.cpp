#include "checkpoint/pickle/pickle.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace tokenmill {
namespace {

using Kind = PickleValue::Kind;

// The binary opcodes that saving tensors produces, under the names of Python's pickletools.
enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  short_binunicode = 0x8c,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
};

// Far above a checkpoint with 100,000 tensors. They bound the memory that a file can claim.
constexpr size_t kMostValues = 4'000'000;
constexpr size_t kLongestName = 256;

class Machine {
 public:
  Machine(ByteReader& reader, std::deque<PickleValue>& values) : in_(reader), values_(values) {}

  const PickleValue* run() {
    for (auto code = in_.read<Opcode>(); code != Opcode::stop; code = in_.read<Opcode>()) {
      execute(code);
    }
    return pop();
  }

 private:
  void execute(Opcode code) {
    using enum Opcode;
    // clang-format off
    switch (code) {
      case proto: in_.take(1); return;
      case frame: in_.take(8); return;
      case mark: return marks_.push_back(stack_.size());

      case none: return push({});
      case binfloat: in_.take(8); return push({});
      case newtrue: return push_integer(1);
      case newfalse: return push_integer(0);
      case binint: return push_integer(in_.read<int32_t>());
      case binint1: return push_integer(in_.read<uint8_t>());
      case binint2: return push_integer(in_.read<uint16_t>());
      case long1: return push_long(in_.take(in_.read<uint8_t>()));
      case binunicode: case binstring: case binbytes: return push_text(in_.read<uint32_t>());
      case short_binunicode: case short_binstring: case short_binbytes:
        return push_text(in_.read<uint8_t>());

      case empty_tuple: case empty_list: return push_list(0);
      case tuple1: return push_list(1);
      case tuple2: return push_list(2);
      case tuple3: return push_list(3);
      case tuple: return push_list(count_since_mark());
      case empty_dict: return push({.kind = Kind::object});
      case append: return extend(Kind::list, 1);
      case appends: return extend(Kind::list, count_since_mark());
      case setitem: return extend(Kind::object, 2);
      case setitems: return extend(Kind::object, count_since_mark());

      case binput: return remember(in_.read<uint8_t>());
      case long_binput: return remember(in_.read<uint32_t>());
      case memoize: return remember(memo_.size());
      case binget: return recall(in_.read<uint8_t>());
      case long_binget: return recall(in_.read<uint32_t>());

      case global: return push_written_global();
      case stack_global: return push_stacked_global();
      case reduce: case newobj: return push_call();
      case build: pop(); return;  // Attributes, such as a state dict's _metadata.
      case binpersid: return push({.kind = Kind::persistent, .arguments = pop()});
      default: throw Error("pickle opcode {:#04x} is not supported", static_cast<uint8_t>(code));
    }
    // clang-format on
  }

  [[noreturn]] static void throw_damaged() { throw Error("the pickle is damaged"); }

  void push(PickleValue value) {
    if (values_.size() == kMostValues) throw Error("the pickle has over {} values", kMostValues);
    stack_.push_back(&values_.emplace_back(std::move(value)));
  }

  PickleValue* top() const {
    if (stack_.empty()) throw_damaged();
    return stack_.back();
  }

  PickleValue* pop() { return pop_many(1).front(); }

  std::vector<PickleValue*> pop_many(size_t count) {
    if (count > stack_.size()) throw_damaged();
    std::vector<PickleValue*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  size_t count_since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) throw_damaged();
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void push_integer(int64_t number) { push({.kind = Kind::integer, .number = number}); }

  void push_long(std::span<const std::byte> bytes) {
    if (bytes.size() > sizeof(int64_t)) return push({});
    int64_t number = !bytes.empty() && bytes.back() >= std::byte{0x80} ? -1 : 0;
    std::ranges::copy(bytes, reinterpret_cast<std::byte*>(&number));
    push_integer(number);
  }

  void push_text(size_t size) { push({.kind = Kind::text, .text = std::string(in_.text(size))}); }
  void push_list(size_t count) { push({.kind = Kind::list, .items = pop_many(count)}); }

  void extend(Kind kind, size_t count) {
    const std::vector<PickleValue*> items = pop_many(count);
    if (top()->kind != kind || (kind == Kind::object && count % 2 != 0)) throw_damaged();
    top()->items.insert(top()->items.end(), items.begin(), items.end());
  }

  void remember(size_t key) { memo_[key] = top(); }

  void recall(size_t key) {
    const auto found = memo_.find(key);
    if (found == memo_.end()) throw_damaged();
    stack_.push_back(found->second);
  }

  void push_global(std::string_view module, std::string_view name) {
    if (module.size() + name.size() > kLongestName) throw_damaged();
    push({.kind = Kind::global, .text = fmt::format("{}.{}", module, name)});
  }

  void push_written_global() {
    const std::string_view module = in_.line();
    push_global(module, in_.line());
  }

  void push_stacked_global() {
    const std::vector<PickleValue*> parts = pop_many(2);
    push_global(parts[0]->text, parts[1]->text);
  }

  void push_call() {
    const std::vector<PickleValue*> parts = pop_many(2);
    if (parts[0]->kind != Kind::global || parts[1]->kind != Kind::list) throw_damaged();
    push({.kind = Kind::object, .text = parts[0]->text, .arguments = parts[1]});
  }

  ByteReader& in_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, PickleValue*> memo_;
};

}  // namespace

Pickle::Pickle(ByteReader& reader) : root_(Machine(reader, values_).run()) {}

}  // namespace tokenmill
