#include "formats/torch/pickle.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <unordered_map>

#include "base/fail.h"
#include "formats/allowance.h"

namespace pliant::pickle {
namespace {

constexpr size_t kMostObjects = 5'000'000;
/// Some make no object, but still take memory.
constexpr size_t kMostInstructions = 4 * kMostObjects;

/// The instructions of protocols 2 to 5.
enum Instruction : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kPop = '0',
  kPopToMark = '1',
  kDuplicate = '2',
  kBytes4 = 'B',
  kBytes1 = 'C',
  kReal = 'G',
  kInteger4 = 'J',
  kInteger1 = 'K',
  kInteger2 = 'M',
  kNone = 'N',
  kReference = 'Q',
  kCall = 'R',
  kOldText4 = 'T',
  kOldText1 = 'U',
  kText4 = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kSetState = 'b',
  kName = 'c',
  kAppendMarked = 'e',
  kRecall1 = 'h',
  kRecall4 = 'j',
  kOldInstance = 'o',
  kRemember1 = 'q',
  kRemember4 = 'r',
  kSetEntry = 's',
  kTupleOfMarked = 't',
  kSetMarkedEntries = 'u',
  kEmptyDictionary = '}',
  kProtocol = 0x80,
  kNew = 0x81,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kTrue = 0x88,
  kFalse = 0x89,
  kLong1 = 0x8A,
  kLong4 = 0x8B,
  kText1 = 0x8C,
  kText8 = 0x8D,
  kBytes8 = 0x8E,
  kEmptySet = 0x8F,
  kAddMarked = 0x90,
  kSetOfMarked = 0x91,
  kNewWithKeywords = 0x92,
  kNameOnStack = 0x93,
  kRememberNext = 0x94,
  kFrame = 0x95,
  kByteArray8 = 0x96,
};

class Machine {
 public:
  Machine(std::string_view& bytes, std::deque<Object>& objects) : bytes_(bytes), objects_(objects) {}

  const Object& run() {
    for (auto code = number(1); code != kStop; code = number(1)) {
      instructions_.spend(1);
      step(static_cast<Instruction>(code));
    }
    return *pop();
  }

 private:
  using Items = std::vector<const Object*>;

  std::string_view take(uint64_t count) {
    if (count > bytes_.size()) fail("its pickle is truncated");
    const std::string_view taken = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return taken;
  }

  uint64_t number(size_t width) {
    uint64_t value = 0;
    std::memcpy(&value, take(width).begin(), width);
    return value;
  }

  std::string_view line() {
    const std::string_view text = take(bytes_.find('\n'));
    take(1);
    return text;
  }

  void push(Object object) {
    if (objects_.size() == kMostObjects) fail("its pickle holds more than {} objects", kMostObjects);
    stack_.push_back(&objects_.emplace_back(std::move(object)));
  }

  Object* top() {
    if (stack_.empty()) fail("its pickle is damaged: it uses a value that it never made");
    return stack_.back();
  }

  Object* pop() {
    Object* object = top();
    stack_.pop_back();
    return object;
  }

  Items pop(size_t count) {
    Items items(count);
    while (count > 0) items[--count] = pop();
    return items;
  }

  Items pop_marked() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail("its pickle is damaged: a list has no start");
    const size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  void push_integer(int64_t value, Object::Kind kind = Object::kInteger) { push({.kind = kind, .integer = value}); }
  void push_text(Object::Kind kind, size_t width) { push({.kind = kind, .text = take(number(width))}); }
  void push_sequence(Items items) { push({.kind = Object::kSequence, .items = std::move(items)}); }

  /// A whole number of any length, low byte first. One that overflows 64 bits is kept as its bytes.
  void push_long(size_t width) {
    const std::string_view digits = take(number(width));
    if (digits.size() > sizeof(int64_t)) return push({.kind = Object::kBytes, .text = digits});
    int64_t value = !digits.empty() && static_cast<int8_t>(digits.back()) < 0 ? -1 : 0;
    std::memcpy(&value, digits.begin(), digits.size());
    push_integer(value);
  }

  /// The object on top, to add to. A call may have made a list or a dictionary too.
  Object& container(Object::Kind kind) {
    if (top()->kind != kind && top()->kind != Object::kCall)
      fail("its pickle is damaged: it adds to a value that is no {}",
           kind == Object::kSequence ? "list" : "dictionary");
    return *top();
  }

  void append(const Items& items) {
    Items& list = container(Object::kSequence).items;
    list.insert(list.end(), items.begin(), items.end());
  }

  void set_entries(const Items& items) {
    if (items.size() % 2 != 0) fail("its pickle is damaged: a key has no value");
    Object& dictionary = container(Object::kDictionary);
    for (size_t i = 0; i < items.size(); i += 2) dictionary.entries.emplace_back(items[i], items[i + 1]);
  }

  void note_call() {
    const Object* arguments = pop();
    const Object* callee = pop();
    push({.kind = Object::kCall, .callee = callee, .arguments = arguments});
    if (callee->text != "OrderedDict" || arguments->items.empty()) return;
    for (const Object* pair : arguments->item(0).items) {  // as Python 2 saved it
      instructions_.spend(1 + pair->items.size());
      set_entries(pair->items);
    }
  }

  void note_old_instance() {
    const Items items = pop_marked();
    if (items.empty()) fail("its pickle is damaged: an object has no class");
    push_sequence({items.begin() + 1, items.end()});
    push({.kind = Object::kCall, .callee = items[0], .arguments = pop()});
  }

  void recall(uint64_t key) {
    const auto found = memory_.find(key);
    if (found == memory_.end()) fail("its pickle is damaged: it recalls a value that it never stored");
    stack_.push_back(found->second);
  }

  void step(Instruction instruction) {
    switch (instruction) {
      case kProtocol: take(1); break;
      case kFrame: take(8); break;
      case kMark: marks_.push_back(stack_.size()); break;
      case kPop: pop(); break;
      case kPopToMark: pop_marked(); break;
      case kDuplicate: stack_.push_back(top()); break;
      case kRemember1: memory_[number(1)] = top(); break;
      case kRemember4: memory_[number(4)] = top(); break;
      case kRememberNext: memory_.emplace(memory_.size(), top()); break;
      case kRecall1: recall(number(1)); break;
      case kRecall4: recall(number(4)); break;

      case kNone: push({}); break;
      case kTrue: push_integer(1, Object::kBool); break;
      case kFalse: push_integer(0, Object::kBool); break;
      case kInteger1: push_integer(static_cast<int64_t>(number(1))); break;
      case kInteger2: push_integer(static_cast<int64_t>(number(2))); break;
      case kInteger4: push_integer(static_cast<int32_t>(number(4))); break;
      case kLong1: push_long(1); break;
      case kLong4: push_long(4); break;
      case kReal: push({.kind = Object::kReal, .real = std::bit_cast<double>(__builtin_bswap64(number(8)))}); break;
      case kText1:
      case kOldText1: push_text(Object::kText, 1); break;
      case kText4:
      case kOldText4: push_text(Object::kText, 4); break;
      case kText8: push_text(Object::kText, 8); break;
      case kBytes1: push_text(Object::kBytes, 1); break;
      case kBytes4: push_text(Object::kBytes, 4); break;
      case kBytes8:
      case kByteArray8: push_text(Object::kBytes, 8); break;

      case kEmptyTuple:
      case kEmptyList:
      case kEmptySet: push_sequence({}); break;
      case kTuple1:
      case kTuple2:
      case kTuple3: push_sequence(pop(instruction - kTuple1 + 1)); break;
      case kTupleOfMarked:
      case kSetOfMarked: push_sequence(pop_marked()); break;
      case kAppend: append(pop(1)); break;
      case kAppendMarked:
      case kAddMarked: append(pop_marked()); break;
      case kEmptyDictionary: push({.kind = Object::kDictionary}); break;
      case kSetEntry: set_entries(pop(2)); break;
      case kSetMarkedEntries: set_entries(pop_marked()); break;

      case kName: {
        const std::string_view module = line();
        push({.kind = Object::kName, .text = line(), .module = module});
        break;
      }
      case kNameOnStack: {
        const Items parts = pop(2);
        push({.kind = Object::kName, .text = parts[1]->as_text(), .module = parts[0]->as_text()});
        break;
      }
      case kNewWithKeywords: pop(); [[fallthrough]];
      case kNew:
      case kCall: note_call(); break;
      case kOldInstance: note_old_instance(); break;
      case kSetState: {
        const Object* state = pop();
        top()->state = state;
        break;
      }
      case kReference: push({.kind = Object::kReference, .arguments = pop()}); break;
      default:
        fail("its pickle is damaged, or older than protocol 2: it holds the unknown instruction {:#04x}",
             static_cast<int>(instruction));
    }
  }

  std::string_view& bytes_;
  std::deque<Object>& objects_;
  Allowance instructions_{kMostInstructions, fmt::format("its pickle takes more than {} steps", kMostInstructions)};
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Object*> memory_;
};

}  // namespace

const Object* Object::find(std::string_view key) const {
  const auto found = std::ranges::find_if(
      entries, [&](const auto& entry) { return entry.first->kind == kText && entry.first->text == key; });
  return found == entries.end() ? nullptr : found->second;
}

const Object& Object::item(size_t index) const {
  if (index >= items.size()) fail("its pickle is damaged: a list has {} items, not {}", items.size(), index + 1);
  return *items[index];
}

int64_t Object::as_integer() const {
  if (kind != kInteger) fail("its pickle is damaged: something else stands in the place of a whole number");
  return integer;
}

std::string_view Object::as_text() const {
  if (kind != kText) fail("its pickle is damaged: something else stands in the place of a name");
  return text;
}

const Object& Reader::next() { return Machine(bytes_, objects_).run(); }

}  // namespace pliant::pickle
