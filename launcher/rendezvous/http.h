// Just enough HTTP for the stores, over Boost.Beast. One request a connection, and never a proxy.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "launcher/cluster/address.h"
#include "launcher/process/descriptor.h"

namespace partune::launcher {

constexpr std::size_t kMaxRequestBytes = 1 << 20;

using HttpHeaders = std::map<std::string, std::string>;  // names in lower case

struct HttpRequest {
  std::string method;
  std::string target;
  HttpHeaders headers;
  std::string body;
};

struct HttpResponse {
  int status = 200;
  HttpHeaders headers;
  std::string body;
};

// For a response that never ends: whether the body so far will do.
using BodySuffices = std::function<bool(std::string_view)>;

// Nothing if the time ran out or the event was raised. Throws std::system_error.
std::optional<HttpResponse> http_exchange(const Endpoint& server, const HttpRequest& request,
                                          double timeout_s, const Event& cancelled,
                                          const BodySuffices& suffices = {});

// Serves all its clients from one thread of its own, on which both callbacks run.
class HttpServer {
 public:
  using Reply = std::function<void(const HttpResponse&)>;  // may be kept, and called later, once
  using Handler = std::function<void(HttpRequest, Reply)>;
  static constexpr double kTickS = 0.1;

  // The host must be in numbers. Throws std::system_error if it cannot listen there.
  HttpServer(const Endpoint& endpoint, Handler handler, std::function<void()> tick);
  ~HttpServer();

  // Call it before destroying any Reply that was kept; the server itself must outlive those.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace partune::launcher
