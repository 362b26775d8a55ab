// getaddrinfo for the static binary (the linker's --wrap puts it in place).
//
// A static glibc would load the system's name service modules (sss, nis, myhostname, ...), and may
// crash in those of another glibc version. So the system's own `getent` looks names up. Where it is
// missing or finds nothing, the built-in readers of /etc/hosts and DNS do.
#include <fcntl.h>
#include <netdb.h>
#include <nss.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <mutex>

#include "launcher/process/descriptor.h"
#include "launcher/process/spawn.h"
#include "launcher/text.h"

extern "C" int __real_getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                                  addrinfo** found);

namespace partune::launcher {
namespace {

// A line an address and socket type: "10.0.0.7  STREAM node7".
std::string ask_getent(const std::string& host) {
  const char* path = std::getenv("PATH");
  const auto getent = find_program("getent", std::string(path ? path : "") + ":/usr/bin:/bin");
  std::array<int, 2> ends{};
  if (!getent || pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const Descriptor reader(ends[0]);

  Program program{*getent, {"getent", "--", "ahosts", host}, {}, ends[1]};
  for (char** entry = environ; *entry != nullptr; ++entry) program.environment.emplace_back(*entry);
  const std::optional<pid_t> pid = spawn(program);
  close(ends[1]);

  std::string output;
  std::array<char, 4096> block;
  while (const ssize_t count = read(reader.get(), block.data(), block.size())) {
    if (count > 0) output.append(block.data(), count);
    if (count < 0 && errno != EINTR) break;
  }
  while (pid && waitpid(*pid, nullptr, 0) < 0 && errno == EINTR) continue;
  return output;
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
