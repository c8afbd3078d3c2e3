#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Python's pickles, read as data. Where Python would import a name or call it, this only notes the name and arguments.
namespace pliant::pickle {

struct Object {
  enum Kind : uint8_t {
    kNone,
    kBool,
    kInteger,
    kReal,
    kText,
    kBytes,
    kSequence,    ///< A list, tuple or set.
    kDictionary,  ///< A dict.
    kName,        ///< A class or function: `module` and `text`.
    kCall,        ///< What calling `callee` with `arguments` would make. It may have items, entries and state too.
    kReference,   ///< Something stored outside the pickle, which `arguments` describes.
  };

  Kind kind = kNone;
  int64_t integer = 0;
  double real = 0;
  std::string_view text;
  std::string_view module;
  std::vector<const Object*> items;
  std::vector<std::pair<const Object*, const Object*>> entries;
  const Object* callee = nullptr;
  const Object* arguments = nullptr;
  const Object* state = nullptr;

  /// The entry under a key that is text, or null.
  const Object* find(std::string_view key) const;
  /// These throw if the object is of another kind, or too short.
  const Object& item(size_t index) const;
  int64_t as_integer() const;
  std::string_view as_text() const;
};

/// Reads one pickle after another. The objects live as long as the reader, and their text points into `bytes`.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  const Object& next();
  const std::deque<Object>& objects() const { return objects_; }
  /// What follows the pickles read so far.
  std::string_view rest() const { return bytes_; }

 private:
  std::string_view bytes_;
  std::deque<Object> objects_;
};

}  // namespace pliant::pickle
