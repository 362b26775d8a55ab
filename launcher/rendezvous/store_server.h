// The HTTP store's server. It has Paddle's routes; what we add travels in headers, which Paddle's
// nodes neither send nor read.
#pragma once

#include <memory>
#include <string>

#include "launcher/cluster/address.h"

namespace partune::launcher {

namespace store_header {
constexpr char kLifetime[] = "partune-lifetime";  // seconds, on a PUT
constexpr char kVersion[] = "partune-version";    // of a listing; on a GET, wait for another
constexpr char kCount[] = "partune-count";        // on a GET, wait for so many keys
constexpr char kWait[] = "partune-wait";          // seconds, after which the answer is 304
constexpr char kAuthorization[] = "authorization";
inline std::string bearer(const std::string& token) { return "Bearer " + token; }
}  // namespace store_header

class StoreServer {
 public:
  // Listens on that address alone, which must be in numbers, and demands the token unless it is
  // empty. Throws std::system_error.
  StoreServer(const Endpoint& endpoint, const std::string& token);
  ~StoreServer();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace partune::launcher
