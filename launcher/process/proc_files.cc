#include "launcher/process/proc_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "launcher/process/descriptor.h"
#include "launcher/text.h"

namespace partune::launcher {

std::string start_of_file(const std::string& path, std::size_t size_bytes) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text(size_bytes, '\0');
  text.resize(std::max<ssize_t>(read(file.get(), text.data(), size_bytes), 0));
  return text;
}

std::string link_target(const std::string& path) {
  std::error_code none;
  return std::filesystem::read_symlink(path, none);
}

std::string field_in_proc(const std::string& path, std::string_view name) {
  const std::string text = "\n" + start_of_file(path, 1 << 13);
  const std::size_t start = text.find(fmt::format("\n{}:", name));
  if (start == std::string::npos) return "";
  const std::string_view rest = std::string_view(text).substr(start + name.size() + 2);
  return std::string(trim(rest.substr(0, rest.find('\n'))));
}

int parent_of(int process) {
  return to_int(field_in_proc(fmt::format("/proc/{}/status", process), "PPid")).value_or(0);
}

}  // namespace partune::launcher
