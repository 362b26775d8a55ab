#include "launcher/json_file.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>

#include "launcher/confine/job_sight.h"
#include "launcher/options.h"

namespace partune::launcher {
namespace {

constexpr std::size_t kMaxBytes = 16 << 20;
constexpr int kMaxDepth = 100;

std::string read_bytes(const std::string& path, const std::string& what) {
  const auto close_file = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close_file)> file(
      std::fopen(as_job_sees(path).c_str(), "rbe"));
  std::string bytes;
  for (int byte = 0; file && bytes.size() <= kMaxBytes && (byte = std::getc(file.get())) != EOF;) {
    bytes += static_cast<char>(byte);
  }
  if (!file || std::ferror(file.get())) {
    throw UsageError(fmt::format("cannot read {} {}: {}", what, path, std::strerror(errno)));
  }
  if (bytes.size() > kMaxBytes) {
    throw UsageError(fmt::format("{} {} is larger than {} MiB", what, path, kMaxBytes >> 20));
  }
  return bytes;
}

}  // namespace

nlohmann::json read_json_object(const std::string& path, const std::string& what) {
  const std::string text = read_bytes(path, what);
  if (text.find('\0') != std::string::npos) {
    throw UsageError(
        fmt::format("{} {} is not UTF-8 text, but UTF-16 or binary; save it as UTF-8", what, path));
  }
  const auto limit_depth = [&](int depth, auto /*event*/, auto& /*value*/) {
    if (depth > kMaxDepth)
      throw UsageError(fmt::format("{} {} nests over {} deep", what, path, kMaxDepth));
    return true;
  };
  try {
    nlohmann::json object = nlohmann::json::parse(text, limit_depth, true, true);
    if (object.is_object()) return object;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    throw UsageError(fmt::format("{} {} is not valid JSON:{}", what, path,
                                 reason.substr(reason.find(']') + 1, 300)));
  }
  throw UsageError(fmt::format("{} {} must hold one JSON object, in braces", what, path));
}

}  // namespace partune::launcher
