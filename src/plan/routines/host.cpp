#include "plan/routines/host.h"

#include <algorithm>

#include "base/log.h"

namespace pliant {

std::string name_of(const Algorithm& algorithm) {
  if (const auto* kernel = std::get_if<UserKernel>(&algorithm.kind)) return kernel->name;
  static constexpr std::array kNames{"Sort",        "Scan",          "Scatter", "Suppression", "Recurrence",
                                     "Determinant", "RegionPooling", "BitCopy", "Report"};
  static_assert(kNames.size() + 1 == std::variant_size_v<decltype(algorithm.kind)>);
  return kNames[algorithm.kind.index()];
}

void run_on_host(const Algorithm& algorithm, const HostCall& call) {
  std::visit([&](const auto& kind) { run_on_host(kind, call); }, algorithm.kind);
}

void run_on_host(const BitCopy& /*copy*/, const HostCall& call) {
  const Tensor& from = call.operands[0];
  std::copy_n(static_cast<const char*>(from.data()), from.bytes(), static_cast<char*>(call.results[0].data()));
}

void run_on_host(const Report& report, const HostCall& call) {
  const int64_t* count = call.operands[0].values<int64_t>().data();
  for (int64_t row = 0; row < call.operands[0].shape()[0]; ++row) {
    std::string line;
    for (const std::string& stage : report.stages)
      line += fmt::format("{} {} {}", line.empty() ? "" : ",", *count++, stage);
    log(LogLevel::kInfo, "{} {}:{}", report.subject, row, line);
  }
}

void run_on_host(const UserKernel& kernel, const HostCall& call) {
  kernel.definition->run_on_host({kernel.attributes, call.operands, call.results});
}

int64_t row_count(const Shape& shape, size_t row_axes) {
  return element_count(Shape(shape.begin(), shape.end() - static_cast<ptrdiff_t>(row_axes)));
}

}  // namespace pliant
