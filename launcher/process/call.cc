#include "launcher/process/call.h"

#include <fstream>

namespace partune::launcher {
namespace {

std::vector<std::string> read_list(const std::filesystem::path& path) {
  std::vector<std::string> items;
  std::ifstream stream(path, std::ios::binary);
  for (std::string item; std::getline(stream, item, '\0');) items.push_back(std::move(item));
  return items;
}

}  // namespace

Call call_of(const Held& held) {
  const std::filesystem::path entry_folder = "/proc/" + std::to_string(held.process);
  std::error_code gone;
  Call call{.words = read_list(entry_folder / "cmdline"),
            .folder = std::filesystem::read_symlink(entry_folder / "cwd", gone),
            .executable = std::filesystem::read_symlink(entry_folder / "exe", gone),
            .outside_listener = held.outside_listener};
  for (const std::string& entry : read_list(entry_folder / "environ")) {
    const std::size_t equals = entry.find('=');
    if (equals != std::string::npos)
      call.environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return call;
}

}  // namespace partune::launcher
