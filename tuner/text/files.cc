#include "tuner/text/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <memory>

#include "launcher/confine/job_sight.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

bool write_all(const fs::path& path, std::string_view content, mode_t mode = 0666) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
  File file(descriptor < 0 ? nullptr : fdopen(descriptor, "wb"));
  return file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
         std::fclose(file.release()) == 0;
}

[[noreturn]] void throw_write_error(const fs::path& path, int error_number) {
  throw std::runtime_error(
      fmt::format("cannot write {}: {}", path.string(), std::strerror(error_number)));
}

}  // namespace

bool is_readable_file(const fs::path& path) {
  std::error_code unreadable;
  const fs::path seen = launcher::as_job_sees(path);
  return fs::is_regular_file(seen, unreadable) && access(seen.c_str(), R_OK) == 0;
}

// Reads in blocks, as a pipe has no size to check beforehand.
std::string read_file(const fs::path& path, std::optional<std::size_t> most_mib) {
  const File file(std::fopen(launcher::as_job_sees(path).c_str(), "rbe"));
  std::string content;
  std::array<char, 65536> block;
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    content.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (most_mib && content.size() > *most_mib << 20) {
      throw InputError(fmt::format("{} is larger than the limit of {} MiB; is it the right file?",
                                   path.string(), *most_mib));
    }
  }
  if (!file || std::ferror(file.get())) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  return content;
}

void write_file_atomically(const fs::path& path, std::string_view content,
                           std::optional<fs::perms> mode) {
  std::error_code ignored;
  const fs::file_status old = fs::status(path, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old)) {  // /dev/stdout or a pipe cannot be replaced
    if (!write_all(path, content)) throw_write_error(path, errno);
    return;
  }
  // A symbolic link is written through, not replaced.
  const fs::path target = fs::exists(old) ? fs::canonical(path) : path;
  fs::create_directories(target.parent_path(), ignored);
  const fs::path draft = fmt::format("{}.{}.tmp", target.string(), getpid());
  if (!mode && fs::exists(old)) mode = old.permissions();
  const bool written = write_all(draft, content, mode ? 0600 : 0666);
  if (written && mode) fs::permissions(draft, *mode, ignored);
  if (!written || std::rename(draft.c_str(), target.c_str()) != 0) {
    const int error_number = errno;
    fs::remove(draft, ignored);
    throw_write_error(path, error_number);
  }
}

std::uintmax_t size_of_file(const fs::path& path) {
  std::error_code gone;
  return fs::file_size(launcher::as_job_sees(path), gone);
}

fs::perms mode_of(const fs::path& original) {
  std::error_code gone;
  const fs::file_status status = fs::status(launcher::as_job_sees(original), gone);
  return fs::is_regular_file(status) ? status.permissions() & fs::perms::all : kPrivateMode;
}

std::string checksum(std::string_view content) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : content) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

}  // namespace partune::tuner
