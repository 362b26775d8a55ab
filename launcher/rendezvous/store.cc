#include "launcher/rendezvous/store.h"

#include <fmt/core.h>

#include <system_error>

namespace partune::launcher {

void Store::pause(double seconds) const {
  if (cancelled_.wait(seconds)) throw StoreCancelled();
}

std::optional<HttpResponse> Store::try_request(const HttpRequest& request, double timeout_s,
                                               const BodySuffices& suffices) const {
  pause(0);
  try {
    std::optional<HttpResponse> response =
        http_exchange(server_, request, timeout_s, cancelled_, suffices);
    if (!response) pause(0);
    return response;
  } catch (const std::system_error& error) {
    fail(error.code().message(), error.code() == std::errc::connection_refused);
  }
}

HttpResponse Store::request(const HttpRequest& request, double timeout_s) const {
  std::optional<HttpResponse> response = try_request(request, timeout_s);
  if (!response) fail(fmt::format("no answer in {:.0f} s", timeout_s));
  return std::move(*response);
}

void Store::fail(const std::string& what, bool refused) const {
  throw StoreError(fmt::format("{}: {}", server_.text(), what), refused);
}

}  // namespace partune::launcher
