#include "launcher/cluster/ports.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <fstream>
#include <random>

#include "launcher/cluster/address.h"
#include "launcher/options.h"
#include "launcher/settings.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

// Ends below torchrun's usual 29400 and 29500, and Kubernetes' node ports.
constexpr std::pair kUsualRange{20000, 29000};
constexpr int kFewestPorts = 1000;

std::pair<int, int> default_range() {
  int low = 0;
  int high = 0;
  std::ifstream("/proc/sys/net/ipv4/ip_local_port_range") >> low >> high;
  if (low > kUsualRange.second || high < kUsualRange.first) return kUsualRange;
  if (kHighestPort - high >= kFewestPorts) return {high + 1, kHighestPort};
  if (low > 1024 + kFewestPorts) return {std::max(1024, low - 9000), low - 1};
  return kUsualRange;
}

std::pair<int, int> port_range(const Environment& environment) {
  const std::string text = lookup(environment, "PORT_RANGE").value_or("");
  if (text.empty()) return default_range();
  const std::vector<std::string> ends = split(text, ':');
  const int low = ends.size() == 2 ? to_int(ends[0]).value_or(0) : 0;
  const int high = ends.size() == 2 ? to_int(ends[1]).value_or(0) : 0;
  if (low < 1 || high < low || high > kHighestPort) {
    throw UsageError(fmt::format("PORT_RANGE is \"{}\"; write LOW:HIGH, as in 20000:29000", text));
  }
  return {low, high};
}

template <typename Address>
Descriptor bound_socket(int family, const Address& address) {
  Descriptor bound(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!bound) throw_errno("cannot look for a free port");
  const bool done =
      bind(bound.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  return done ? std::move(bound) : Descriptor();
}

// A name among the abstract sockets, which belong to the network namespace just as ports do, and
// vanish with their process.
Descriptor claim_name(int port) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(address.sun_path + 1, "partune-port-{}", port);
  return bound_socket(AF_UNIX, address);
}

bool is_free(int port) {
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  return static_cast<bool>(bound_socket(AF_INET, address));
}

}  // namespace

std::optional<int> port_variable(const Environment& environment, const std::string& name) {
  Settings variable;
  variable.set(name, lookup(environment, name).value_or(""), name);
  return variable.integer(name, 1, kHighestPort);
}

PortClaims::PortClaims(const Environment& environment) {
  std::tie(lowest_, highest_) = port_range(environment);
  std::random_device entropy;
  next_ = std::uniform_int_distribution(lowest_, highest_)(entropy);
}

int PortClaims::claim() {
  for (int tried = lowest_; tried <= highest_; ++tried) {
    const int port = std::exchange(next_, next_ == highest_ ? lowest_ : next_ + 1);
    Descriptor name = claim_name(port);
    if (name && is_free(port)) {
      claims_.push_back(std::move(name));
      return port;
    }
  }
  throw std::runtime_error(
      fmt::format("too few free ports from {} to {}; widen PORT_RANGE", lowest_, highest_));
}

}  // namespace partune::launcher
