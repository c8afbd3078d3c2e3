#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interop/log/log_text.h"
#include "interop/log/messages.h"
#include "pliant/contract.h"

namespace pliant::interop {

struct Finding {
  const KnownMessage* message = nullptr;
  Fields fields;
  Severity severity = Severity::kError;
  size_t line = 0;
  /// Where its words begin, as LogText counts.
  size_t place = 0;
  std::string cause;
  std::string fix;
  /// These two come from the model, where one is given.
  std::string node;
  std::string evidence;
};

struct Explanation {
  /// The errors in the log's order, then after-effects, then warnings. Empty if the log is not recognised.
  std::vector<Finding> findings;
  /// An error that pliant does not know and that comes before all those that it does.
  std::optional<LogText::Line> unknown_error;
};

Explanation explain(const LogText& log);

/// Adds what the model says of each error. `shapes` and `values` are those of the call that failed, or empty.
void find_in_model(Explanation& explanation, const LogText& log, const Model& model, const std::string& graph,
                   const Shapes& shapes, const Values& values);

}  // namespace pliant::interop
