// The calls that name a socket. Its path lies in the view, and its listener may lie outside.
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "launcher/confine/call_rules.h"
#include "launcher/confine/disk.h"
#include "launcher/process/descendants.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kPathAt = offsetof(sockaddr_un, sun_path);
constexpr int kNameServicePort = 53;

// Libraries ask these by themselves: for users' and hosts' names, the system log, and the cards.
constexpr std::string_view kSystemServices[] = {"/dev/log",
                                                "/run/nscd/",
                                                "/var/run/nscd/",
                                                "/run/nslcd/",
                                                "/var/lib/sss/",
                                                "/run/samba/",
                                                "/run/avahi-daemon/",
                                                "/run/systemd/journal/",
                                                "/run/systemd/userdb/",
                                                "/run/systemd/resolve/",
                                                "/run/nvidia",
                                                "/var/run/nvidia",
                                                "/tmp/nvidia-mps/",
                                                "/tmp/.X11-unix/",
                                                "@/tmp/.X11-unix/"};

// The first in one of the kernel's tables of sockets; empty if there is none.
Row find_socket(const SystemCall& call, const char* table_name,
                const std::function<bool(const Row&)>& is_it) {
  std::ifstream table(call.entry_in_proc(std::string("net/") + table_name));
  for (std::string line; std::getline(table, line);) {
    if (Row row = split(line, ' '); row.size() > 6 && is_it(row)) return row;
  }
  return {};
}

bool is_datagram_socket(const SystemCall& call) {
  struct stat socket{};
  stat(call.link_to_descriptor(call.integer(0)).c_str(), &socket);
  const Row row = find_socket(
      call, "unix", [&](const Row& each) { return each[6] == std::to_string(socket.st_ino); });
  return !row.empty() && to_int(row[4]) == SOCK_DGRAM;
}

bool is_held_inside(const std::string& inode) {
  const std::string socket = "socket:[" + inode + "]";
  for (const Descendant& process : descendants_of(getpid())) {
    std::error_code gone;
    std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", process.pid), gone);
    for (; entry != std::filesystem::directory_iterator(); entry.increment(gone)) {
      if (link_target(entry->path()) == socket) return true;
    }
  }
  return false;
}

void note_outside_listener(SystemCall& call, const std::string& address) {
  const auto is_it = [&](std::string_view service) { return address.starts_with(service); };
  if (std::ranges::none_of(kSystemServices, is_it)) call.outside_listener = address;
}

// 0 unless the address is this machine's loopback.
int loopback_port(const std::string& address, sa_family_t family) {
  sockaddr_in6 newer{};
  sockaddr_in older{};
  address.copy(reinterpret_cast<char*>(&newer), sizeof newer);
  address.copy(reinterpret_cast<char*>(&older), sizeof older);
  const in6_addr& host = newer.sin6_addr;
  const std::uint32_t older_host =
      ntohl(family == AF_INET ? older.sin_addr.s_addr : host.s6_addr32[3]);
  const bool is_loopback = family == AF_INET || IN6_IS_ADDR_V4MAPPED(&host)
                               ? older_host >> 24 == IN_LOOPBACKNET || older_host == INADDR_ANY
                               : IN6_IS_ADDR_LOOPBACK(&host);
  return is_loopback ? ntohs(older.sin_port) : 0;
}

void connect_to_port(SystemCall& call, int port) {
  if (port == 0 || port == kNameServicePort) return;
  const std::string ending = fmt::format(":{:04X}", port);
  for (const char* table : {"tcp", "tcp6"}) {
    const Row listener = find_socket(call, table, [&](const Row& row) {
      return row.size() > 9 && row[3] == "0A" && row[1].ends_with(ending);
    });
    if (listener.empty()) continue;
    if (!is_held_inside(listener[9]))
      note_outside_listener(call, fmt::format("localhost:{}", port));
    return;
  }
}

// One whose name is no path.
void connect_to_abstract_socket(SystemCall& call, std::string name) {
  std::ranges::replace(name, '\0', '@');
  const Row listener = find_socket(call, "unix", [&](const Row& row) {
    return row.size() > 7 && row[7] == name && row[3] == "00010000";  // it accepts connections
  });
  if (!listener.empty() && !is_held_inside(listener[6])) note_outside_listener(call, name);
}

// A socket's path has about a hundred letters, so it is reached through a descriptor of ours.
void use_path_in_view(Warden& warden, SystemCall& call, const char* given_path, bool binds) {
  const Location place = warden.editor.stores().locate(
      call.thread, AT_FDCWD, given_path, binds ? LastLink::kAlwaysKept : LastLink::kFollowed);
  if (!binds && !place.is_detour) {
    if (S_ISSOCK(place.mode) && !warden.bound_paths.contains(name_of(place)))
      note_outside_listener(call, name_of(place));
    return;
  }
  if (binds == place.exists()) refuse(binds ? EADDRINUSE : ENOENT);
  // Its peers name it in sendmsg, which is too frequent to stop.
  if (binds && is_datagram_socket(call)) warden.editor.lend_real_name(place);
  const std::string path = binds ? warden.editor.path_to_create(place, false) : real_path_of(place);
  if (binds && place.name == path) warden.bound_paths.insert(path);
  if (!place.is_detour && place.name == path) return;

  const std::string folder(folder_of(path));
  const struct stat status = status_of(folder).value();
  Descriptor& kept = warden.socket_folders[{status.st_dev, status.st_ino}];
  if (!kept) kept = Descriptor(open(folder.c_str(), O_PATH | O_CLOEXEC));
  const std::string shorter = fmt::format("{}/proc/{}/fd/{}{}", bytes_of(sa_family_t{AF_UNIX}),
                                          getpid(), kept.get(), path.substr(folder.size()));
  if (shorter.size() > sizeof(sockaddr_un)) refuse(ENAMETOOLONG);
  call.set(1, call.lend(shorter));
  call.set(2, shorter.size());
}

void use_socket(Warden& warden, SystemCall& call, bool binds) {
  const auto size_bytes = static_cast<socklen_t>(call[2]);
  if (size_bytes <= kPathAt || size_bytes > sizeof(sockaddr_storage)) return;
  const std::string address = call.memory.read(call[1], size_bytes);
  sa_family_t family = 0;
  address.copy(reinterpret_cast<char*>(&family), sizeof family);
  if (family == AF_UNIX && address[kPathAt] != '\0') {
    if (size_bytes <= sizeof(sockaddr_un))
      use_path_in_view(warden, call, address.c_str() + kPathAt, binds);
  } else if (!binds && family == AF_UNIX) {
    connect_to_abstract_socket(call, address.substr(kPathAt));
  } else if (!binds && (family == AF_INET || family == AF_INET6)) {
    connect_to_port(call, loopback_port(address, family));
  }
}

}  // namespace

std::vector<CallRule> socket_calls() {
  return {{"bind", [](auto& warden, auto& call) { use_socket(warden, call, true); }},
          {"connect", [](auto& warden, auto& call) { use_socket(warden, call, false); }}};
}

}  // namespace partune::launcher
