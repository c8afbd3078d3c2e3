#include "serve/health.h"

#include <gmock/gmock.h>

#include "base/fail.h"
#include "serve/kserve/http_routes.h"

namespace pliant::serve {
namespace {

Response ask(const Router& router, const std::string& method, const std::string& path, const std::string& body = "") {
  Request request{.method = method, .path = path, .body = body};
  Response answer;
  try {
    router.match(request).quick_handler(request, [&](Response response) { answer = std::move(response); });
  } catch (...) {
    answer = error_response(std::current_exception());
  }
  return answer;
}

TEST(Health, OnlyADeviceThatStaysBrokenEndsTheService) {
  Service service({"examples/tiny_detector.onnx"}, {}, ControlMode::kNone, {.devices = {"reference"}});
  service.load_at_start({});
  service.set_ready();
  Router router;
  add_kserve_routes(router, service);
  bool is_broken = false;
  service.health().add_probe("cuda:0", [&] {
    if (is_broken) fail_device("cannot copy");
  });

  EXPECT_THROW(service.health().watch([] { fail_device("out of memory"); }), Error);
  EXPECT_EQ(ask(router, "GET", "/v2/health/live").status, 200);
  EXPECT_EQ(ask(router, "GET", "/v2/models/tiny_detector/ready").status, 200);

  is_broken = true;
  EXPECT_THROW(service.health().watch([] { fail_device("an illegal memory access"); }), Error);
  EXPECT_EQ(ask(router, "GET", "/v2/health/live").status, 503);
  EXPECT_EQ(ask(router, "GET", "/v2/health/ready").status, 503);
  EXPECT_EQ(ask(router, "GET", "/v2/models/tiny_detector/ready").status, 400);
  const Response refusal = ask(router, "POST", "/v2/models/tiny_detector/infer", R"({"inputs": []})");
  EXPECT_EQ(refusal.status, 503);
  EXPECT_THAT(refusal.body, ::testing::HasSubstr("cuda:0 has failed, and the server must be restarted: an illegal"));
}

}  // namespace
}  // namespace pliant::serve
