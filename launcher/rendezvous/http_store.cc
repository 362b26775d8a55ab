#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "launcher/deadline.h"
#include "launcher/options.h"
#include "launcher/rendezvous/store.h"
#include "launcher/rendezvous/store_server.h"

namespace partune::launcher {
namespace {

constexpr double kPollIntervalS = 0.5;   // on Paddle's server, as Paddle's nodes do
constexpr double kLongestRequestS = 30;  // so that a server which has vanished is noticed

class HttpStore : public Store {
 public:
  HttpStore(const Endpoint& server, std::string token) : Store(server), token_(std::move(token)) {}

  StoreKind check_health() override {
    const HttpResponse response = send({"GET", "/healthy"});
    const Listing listing = listing_in(response);
    if (listing.entries.empty() || listing.entries.front().value != "ok") {
      fail("what listens there is not a launcher");
    }
    return response.headers.contains(store_header::kVersion) ? StoreKind::kHttp
                                                             : StoreKind::kPaddleHttp;
  }

  void put(const std::string& key, const std::string& value) override {
    send({"POST", key, {}, value});
  }

  void keep(const std::string& key, const std::string& value, double lifetime_s) override {
    send({"POST", key, {{store_header::kLifetime, fmt::format("{}", lifetime_s)}}, value});
  }

  void erase(const std::string& key) override { send({"DELETE", key}); }

  Listing list(const std::string& prefix) override { return listing_in(send({"GET", prefix})); }

  std::optional<Listing> wait_for_count(const std::string& prefix, std::size_t at_least,
                                        double timeout_s) override {
    return wait(prefix, at_least, "", timeout_s);
  }

  std::optional<Listing> wait_for_change(const std::string& prefix, const std::string& version,
                                         double timeout_s) override {
    return wait(prefix, 0, version, timeout_s);
  }

 private:
  HttpResponse send(HttpRequest message, double wait_s = 0) const {
    if (!token_.empty())
      message.headers[store_header::kAuthorization] = store_header::bearer(token_);
    HttpResponse response = request(message, wait_s + kAnswerWithinS);
    if (response.status == 401) {
      throw UsageError(
          "the master refuses this node; give PARTUNE_TOKEN the same value on every node");
    }
    if (response.status != 200 && response.status != 304 && response.status != 404) {
      fail(fmt::format("{} {} got status {}", message.method, message.target, response.status));
    }
    return response;
  }

  Listing listing_in(const HttpResponse& response) const {
    Listing listing{.version =
                        lookup(response.headers, store_header::kVersion)
                            .value_or(std::to_string(std::hash<std::string>()(response.body)))};
    if (response.status == 404) return listing;
    const auto object = nlohmann::ordered_json::parse(response.body, nullptr, false);
    if (!object.is_object()) fail("what listens there is not a launcher");
    for (const auto& [key, value] : object.items()) {
      if (value.is_string()) listing.entries.push_back({key, value.get<std::string>()});
    }
    return listing;
  }

  std::optional<Listing> wait(const std::string& prefix, std::size_t count,
                              const std::string& version, double timeout_s) const {
    const Deadline deadline(timeout_s);
    do {
      const double wait_s = std::min(deadline.left_s(), kLongestRequestS);
      const HttpResponse response = send({"GET",
                                          prefix,
                                          {{store_header::kCount, std::to_string(count)},
                                           {store_header::kVersion, version},
                                           {store_header::kWait, fmt::format("{:.3f}", wait_s)}}},
                                         wait_s);
      if (response.status == 304) continue;
      Listing listing = listing_in(response);
      if (listing.entries.size() >= count && listing.version != version) return listing;
      pause(std::min(deadline.left_s(), kPollIntervalS));
    } while (!deadline.passed());
    return std::nullopt;
  }

  std::string token_;
};

}  // namespace

std::unique_ptr<Store> http_store(const Endpoint& server, const std::string& token) {
  return std::make_unique<HttpStore>(server, token);
}

}  // namespace partune::launcher
