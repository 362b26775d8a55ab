// getaddrinfo for the static binary (the linker's --wrap puts it in place).
//
// A static glibc would load the system's name service modules (sss, nis, myhostname, ...), and may
// crash in those of another glibc version. So the system's own `getent` looks names up. Where it is
// missing or finds nothing, the built-in readers of /etc/hosts and DNS do.
#include <netdb.h>
#include <nss.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "launcher/process/capture.h"
#include "launcher/text.h"

extern "C" int __real_getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                                  addrinfo** found);

namespace partune::launcher {
namespace {

constexpr double kTimeLimitS = 60;

// A line an address and socket type: "10.0.0.7  STREAM node7".
std::string ask_getent(const std::string& host) {
  const char* path = std::getenv("PATH");
  const auto getent = find_program("getent", std::string(path ? path : "") + ":/usr/bin:/bin");
  if (!getent) return "";

  Program program{*getent, {"getent", "--", "ahosts", host}};
  for (char** entry = environ; *entry != nullptr; ++entry) program.environment.emplace_back(*entry);
  return capture(std::move(program), kTimeLimitS).value_or(Captured{}).output;
}

std::vector<std::string> system_addresses(const std::string& host) {
  std::vector<std::string> addresses;
  for (const std::string& line : split(ask_getent(host), '\n')) {
    const std::string address = line.substr(0, line.find(' '));
    if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace
}  // namespace partune::launcher

extern "C" int __wrap_getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                                  addrinfo** found) {
  static std::once_flag configured;
  std::call_once(configured, [] {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("services", "files");
  });

  addrinfo numeric = hints ? *hints : addrinfo{};
  numeric.ai_flags |= AI_NUMERICHOST;
  if (__real_getaddrinfo(host, service, &numeric, found) == 0) return 0;

  *found = nullptr;
  if (host != nullptr && !(hints && (hints->ai_flags & AI_NUMERICHOST))) {
    addrinfo** tail = found;  // glibc frees a list entry by entry, so lists can be joined
    for (const std::string& address : partune::launcher::system_addresses(host)) {
      addrinfo* entries = nullptr;
      if (__real_getaddrinfo(address.c_str(), service, &numeric, &entries) != 0) continue;
      for (*tail = entries; *tail != nullptr;) tail = &(*tail)->ai_next;
    }
  }
  return *found ? 0 : __real_getaddrinfo(host, service, hints, found);
}
