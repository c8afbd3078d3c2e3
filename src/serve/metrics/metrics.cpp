#include "serve/metrics/metrics.h"

#include <algorithm>

#include "serve/metrics/gpu_readings.h"
#include "tasks/json_text.h"

namespace pliant::serve {
namespace {

using std::chrono::microseconds;

struct ModelMetric {
  std::string_view name;
  std::string_view type;
  std::string_view help;
  uint64_t (*value)(const Statistics&);
};

uint64_t us(const Tally& tally) { return static_cast<uint64_t>(tally.time / microseconds(1)); }

constexpr ModelMetric kModelMetrics[] = {
    {"request_success", "counter", "Requests answered", [](const Statistics& s) { return s.success.count; }},
    {"count", "counter", "Rows inferred", [](const Statistics& s) { return s.inference_count; }},
    {"exec_count", "counter", "Runs of the model", [](const Statistics& s) { return s.execution_count; }},
    {"pending_request_count", "gauge", "Requests in the queue", [](const Statistics& s) { return s.pending; }},
    {"request_duration_us", "counter", "Time from queue to answer", [](const Statistics& s) { return us(s.success); }},
    {"queue_duration_us", "counter", "Time in the queue", [](const Statistics& s) { return us(s.queue); }},
    {"compute_input_duration_us", "counter", "Time joining inputs",
     [](const Statistics& s) { return us(s.compute.input); }},
    {"compute_infer_duration_us", "counter", "Time running", [](const Statistics& s) { return us(s.compute.infer); }},
    {"compute_output_duration_us", "counter", "Time splitting outputs",
     [](const Statistics& s) { return us(s.compute.output); }},
};

struct GpuMetric {
  std::string_view name;
  std::string_view help;
  std::optional<double> GpuReading::*value;
};

constexpr GpuMetric kGpuMetrics[] = {
    {"utilization", "Share of the time that the GPU is busy, from 0 to 1", &GpuReading::utilization},
    {"power_usage", "Power in watts", &GpuReading::watts},
    {"memory_used_bytes", "Memory in use", &GpuReading::used_bytes},
    {"memory_total_bytes", "All memory", &GpuReading::total_bytes},
};

/// Prometheus's escapes are three of JSON's, so other control characters cannot be kept.
std::string label_value(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, ' ');
  return json_string(text);
}

std::string heading(const std::string& name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
}

std::string gpu_metrics() {
  const std::vector<GpuReading> gpus = read_gpus();
  std::string text;
  for (const GpuMetric& metric : kGpuMetrics) {
    const std::string name = fmt::format("nv_gpu_{}", metric.name);
    if (!gpus.empty()) text += heading(name, "gauge", metric.help);
    for (const GpuReading& gpu : gpus) {
      if (gpu.*metric.value)
        text += fmt::format("{}{{gpu_uuid={}}} {}\n", name, label_value(gpu.uuid), *(gpu.*metric.value));
    }
  }
  return text;
}

std::string model_metrics(const Service& service) {
  std::vector<std::pair<std::string, Statistics>> models;
  for (const std::shared_ptr<Endpoint>& each : service.endpoints()) {
    models.emplace_back(fmt::format(R"(model={},version="{}")", label_value(each->name()), each->version()),
                        each->statistics());
  }
  std::string text;
  for (const ModelMetric& metric : kModelMetrics) {
    const std::string name = fmt::format("nv_inference_{}", metric.name);
    text += heading(name, metric.type, metric.help);
    for (const auto& [labels, counts] : models)
      text += fmt::format("{}{{{}}} {}\n", name, labels, metric.value(counts));
  }
  const std::string name = "nv_inference_request_failure";
  text += heading(name, "counter", "Requests refused or failed");
  for (const auto& [labels, counts] : models) {
    for (size_t reason = 0; reason < kFailureReasons.size(); ++reason)
      text +=
          fmt::format("{}{{{},reason=\"{}\"}} {}\n", name, labels, kFailureReasons[reason], counts.failures[reason]);
  }
  return text;
}

}  // namespace

void add_metrics_route(Router& router, const Service& service) {
  router.add({.method = "GET",
              .path = "/metrics",
              .operation = R"({"summary": "Prometheus metrics",
                               "responses": {"200": {"description": "Done", "content": {"text/plain": {}}}}})",
              .handler = [&service](const Request&) {
                return Response{.content_type = "text/plain; version=0.0.4; charset=utf-8",
                                .body = model_metrics(service) + gpu_metrics()};
              }});
}

}  // namespace pliant::serve
