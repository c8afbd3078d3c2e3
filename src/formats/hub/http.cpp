#include "formats/hub/http.h"

#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <exception>
#include <memory>

#include "base/environment.h"
#include "base/fail.h"
#include "base/interrupt.h"
#include "base/letter_case.h"

namespace pliant::hub {
namespace {

/// libcurl brings some thirty libraries with it. Linking it would slow the start of every command.
struct Curl {
  decltype(&curl_global_init) global_init;
  decltype(&curl_easy_init) init;
  decltype(&curl_easy_cleanup) cleanup;
  decltype(&curl_easy_setopt) set;
  decltype(&curl_easy_getinfo) get;
  decltype(&curl_easy_perform) perform;
  decltype(&curl_easy_strerror) describe;
  decltype(&curl_slist_append) append;
  decltype(&curl_slist_free_all) free_list;
};

/// A wheel's programs carry their own Nettle and libcrypto. The system's TLS libraries, of another release, would bind
/// to those in place of their own, and crash.
bool program_has_bundled_ciphers() {
  Dl_info owner{};
  void* function = dlsym(dlopen(nullptr, RTLD_NOW), "nettle_sha256_init");
  return function != nullptr && dladdr(function, &owner) != 0 &&
         std::string_view(owner.dli_fname).find("/pliant.libs/") != std::string_view::npos;
}

Curl open_curl() {
  // Not always: sanitizers and preloaded allocators cannot bear deep binding.
  const int flags = RTLD_NOW | RTLD_LOCAL | (program_has_bundled_ciphers() ? RTLD_DEEPBIND : 0);
  void* library = dlopen("libcurl.so.4", flags);
  if (library == nullptr) library = dlopen("libcurl-gnutls.so.4", flags);
  if (library == nullptr) fail("downloading needs libcurl, which was not found: install it (Debian: libcurl4)");
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) fail("this libcurl has no {}", name);
  };
  Curl api{};
  find(api.global_init, "curl_global_init");
  find(api.init, "curl_easy_init");
  find(api.cleanup, "curl_easy_cleanup");
  find(api.set, "curl_easy_setopt");
  find(api.get, "curl_easy_getinfo");
  find(api.perform, "curl_easy_perform");
  find(api.describe, "curl_easy_strerror");
  find(api.append, "curl_slist_append");
  find(api.free_list, "curl_slist_free_all");
  if (api.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) fail("libcurl could not start");
  return api;
}

const Curl& curl() {
  static const Curl api = open_curl();
  return api;
}

/// "https://host:port"
std::string origin_of(std::string_view url) {
  return lower_case(url.substr(0, url.find_first_of("/?#", url.find("://") + 3)));
}

struct Exchange {
  CURL* handle;
  const BodySink* sink;
  Response response;
  /// An exception must not pass through libcurl.
  std::exception_ptr thrown;
};

size_t on_header(char* data, size_t /*one*/, size_t size, void* context) {
  auto& headers = static_cast<Exchange*>(context)->response.headers;
  const std::string_view line(data, size);
  if (line.starts_with("HTTP/")) headers.clear();  // a proxy's answer may have come first
  const size_t colon = line.find(':');
  const size_t first = line.find_first_not_of(": \t\r\n", colon);
  if (first != std::string_view::npos) {
    headers[lower_case(line.substr(0, colon))] = line.substr(first, line.find_last_not_of(" \t\r\n") + 1 - first);
  }
  return size;
}

size_t on_body(char* data, size_t /*one*/, size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  long status = 0;
  curl().get(exchange.handle, CURLINFO_RESPONSE_CODE, &status);
  if (exchange.sink == nullptr || status / 100 != 2) return size;
  try {
    (*exchange.sink)(status, {data, size});
    return size;
  } catch (...) {
    exchange.thrown = std::current_exception();
    return 0;
  }
}

int on_progress(void* context, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t /*sent*/) {
  try {
    allow_interrupt();
    return 0;
  } catch (...) {
    static_cast<Exchange*>(context)->thrown = std::current_exception();
    return 1;
  }
}

/// The curl command and Python read these variables, but the library does not.
void trust_configured_certificates(CURL* handle) {
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const std::string bundle = variable(name); !bundle.empty()) {
      curl().set(handle, CURLOPT_CAINFO, bundle.c_str());
      return;
    }
  }
}

Response send(const Settings& settings, const std::string& url, uint64_t offset, const BodySink* sink) {
  const bool secure_endpoint = lower_case(settings.endpoint).starts_with("https://");
  const std::string origin = origin_of(url);
  if (!origin.starts_with("https://") && (secure_endpoint || !origin.starts_with("http://"))) {
    fail("'{}' is not an {} address", origin, secure_endpoint ? "https" : "http or https");
  }
  const Curl& api = curl();
  const std::unique_ptr<CURL, decltype(api.cleanup)> owner(api.init(), api.cleanup);
  CURL* handle = owner.get();
  if (handle == nullptr) fail("libcurl could not start a transfer");

  // A compressed answer would have another length and another ETag.
  const std::unique_ptr<curl_slist, decltype(api.free_list)> headers(api.append(nullptr, "Accept-Encoding: identity"),
                                                                     api.free_list);
  if (!headers) fail("libcurl could not start a transfer");
  if (!settings.token.empty() && origin == origin_of(settings.endpoint)) {
    api.append(headers.get(), ("Authorization: Bearer " + settings.token).c_str());
  }
  if (offset > 0) api.append(headers.get(), fmt::format("Range: bytes={}-", offset).c_str());

  Exchange exchange{.handle = handle, .sink = sink};
  std::array<char, CURL_ERROR_SIZE> failure{};
  api.set(handle, CURLOPT_URL, url.c_str());
  api.set(handle, CURLOPT_HTTPHEADER, headers.get());
  api.set(handle, CURLOPT_USERAGENT, "pliant");
  api.set(handle, CURLOPT_NOBODY, sink == nullptr ? 1L : 0L);
  api.set(handle, CURLOPT_NOSIGNAL, 1L);
  api.set(handle, CURLOPT_BUFFERSIZE, 256L << 10);
  api.set(handle, CURLOPT_CONNECTTIMEOUT, settings.patience_seconds);
  api.set(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  api.set(handle, CURLOPT_LOW_SPEED_TIME, settings.patience_seconds);
  api.set(handle, CURLOPT_ERRORBUFFER, failure.data());
  api.set(handle, CURLOPT_HEADERFUNCTION, on_header);
  api.set(handle, CURLOPT_HEADERDATA, &exchange);
  api.set(handle, CURLOPT_WRITEFUNCTION, on_body);
  api.set(handle, CURLOPT_WRITEDATA, &exchange);
  api.set(handle, CURLOPT_NOPROGRESS, 0L);
  api.set(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
  api.set(handle, CURLOPT_XFERINFODATA, &exchange);
  trust_configured_certificates(handle);

  const CURLcode code = api.perform(handle);
  api.set(handle, CURLOPT_ERRORBUFFER, nullptr);
  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  Response& response = exchange.response;
  if (code != CURLE_OK) response.failure = failure[0] != '\0' ? failure.data() : api.describe(code);
  const char* redirect = nullptr;
  api.get(handle, CURLINFO_RESPONSE_CODE, &response.status);
  api.get(handle, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) response.redirect = redirect;
  return std::move(response);
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Response http_head(const Settings& settings, const std::string& url) { return send(settings, url, 0, nullptr); }

Response http_get(const Settings& settings, const std::string& url, uint64_t offset, const BodySink& sink) {
  return send(settings, url, offset, &sink);
}

std::string url_path(std::string_view path) {
  std::string escaped;
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = (byte < 128 && std::isalnum(byte) != 0) || std::string_view("/-_.").find(letter) < 4;
    escaped += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace pliant::hub
