#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "serve/http/message.h"

namespace pliant::serve {

struct Parameter {
  std::string name;
  /// The members of its JSON schema.
  std::string schema;
  std::string description;
};

/// What a task route takes and gives. Its requests are read, and its OpenAPI operation is written, from this.
struct TaskSignature {
  std::string id;
  std::string summary;
  bool takes_picture = true;
  std::vector<Parameter> parameters;
  /// The name of the answer's schema.
  std::string answer;

  std::string operation() const;
};

/// A request's picture and parameters. The body is a picture's file, or a JSON object that has it in base64. Parameters
/// come in the query or in that object.
class TaskArguments {
 public:
  /// Throws for a parameter that the route does not have, and for a missing picture.
  TaskArguments(Request request, const TaskSignature& signature);

  /// The bytes of its file.
  const std::string& picture() const { return picture_; }
  /// The embedding that the path names.
  const std::string& embedding() const { return embedding_; }

  bool has(const std::string& name) const { return values_.contains(name); }
  /// A list is given as its JSON text. Empty if it is absent.
  std::string text(const std::string& name) const { return has(name) ? values_.at(name) : ""; }
  /// These throw, naming the parameter, for a value of the wrong kind or size.
  bool flag(const std::string& name) const;
  std::optional<float> fraction(const std::string& name) const;
  std::optional<int> integer(const std::string& name, int least, int most) const;

 private:
  void read_json(const std::string& body);
  void set(const std::string& name, std::string value);

  std::string picture_;
  std::string embedding_;
  std::map<std::string, std::string> values_;
};

}  // namespace pliant::serve
