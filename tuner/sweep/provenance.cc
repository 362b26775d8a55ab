#include "tuner/sweep/provenance.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "tuner/files.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRelevantPrefixes[] = {
    "ASCEND_", "BKCL_", "CUBLAS_",     "CUDA_",   "CUDNN_", "DS_",       "FI_",
    "FLAGS_",  "GLOO_", "HCCL_",       "HIP_",    "HSA_",   "MALLOC_",   "MKL_",
    "NCCL_",   "NPU_",  "NVIDIA_TF32", "NVTE_",   "OMP_",   "OPENBLAS_", "PYTORCH_",
    "RCCL_",   "ROCR_", "TORCH",       "TRITON_", "UCX_",   "XLA_",      "XPU_"};
constexpr std::string_view kSecretWords[] = {"AUTH",   "CREDENTIAL", "KEY",   "PASS",
                                             "SECRET", "TOKEN",      "COOKIE"};

constexpr std::string_view kSettingsExtensions[] = {".cfg", ".conf", ".gin", ".ini",
                                                    ".py",  ".sh",   ".toml"};

bool is_readable(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable) && access(path.c_str(), R_OK) == 0;
}

bool may_be_secret(std::string name, const std::string& value) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  const auto in_name = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  const bool is_url_with_login =
      value.find("://") != std::string::npos && value.find_first_of("@?") != std::string::npos;
  return is_url_with_login || std::ranges::any_of(kSecretWords, in_name);
}

std::string first_line(const fs::path& path) {
  std::ifstream stream(path);
  std::string line;
  std::getline(stream, line);
  return line;
}

std::optional<std::string> resolve_head(const fs::path& git_dir) {
  const std::string head = first_line(git_dir / "HEAD");
  if (!head.starts_with("ref: ")) return head.empty() ? std::nullopt : std::optional(head);
  const std::string ref = head.substr(5);
  const fs::path common = git_dir / first_line(git_dir / "commondir");  // differs in a worktree
  if (std::string loose = first_line(common / ref); !loose.empty()) return loose;
  std::ifstream packed(common / "packed-refs");
  for (std::string line; std::getline(packed, line);) {
    if (line.ends_with(" " + ref)) return line.substr(0, line.find(' '));
  }
  return std::nullopt;
}

}  // namespace

storage::Facts relevant_environment(const launcher::Environment& environment) {
  storage::Facts kept;
  for (const auto& variable : environment) {
    const auto is_prefix = [&](std::string_view prefix) {
      return variable.first.starts_with(prefix);
    };
    if (std::ranges::any_of(kRelevantPrefixes, is_prefix) &&
        !may_be_secret(variable.first, variable.second)) {
      kept.insert(variable);
    }
  }
  return kept;
}

std::vector<std::string> other_argument_files(const std::vector<std::string>& script_args) {
  std::vector<std::string> files;
  for (const std::string& word : script_args) {
    const fs::path path = word.starts_with('-') ? word.substr(word.find('=') + 1) : word;
    if (std::ranges::count(kSettingsExtensions, path.extension().native()) > 0 &&
        is_readable(path)) {
      files.push_back(path.lexically_normal());
    }
  }
  return files;
}

std::optional<std::string> script_checksum(const std::string& script) {
  std::string module = script;
  std::ranges::replace(module, '.', '/');
  for (const std::string& path : {script, module + ".py", module + "/__main__.py"}) {
    if (is_readable(path)) return checksum(read_file(path));
  }
  return std::nullopt;
}

std::optional<std::string> git_commit_of(const std::string& script) {
  std::error_code unreadable;
  fs::path folder = fs::weakly_canonical(fs::absolute(script, unreadable), unreadable);
  while (folder.has_relative_path()) {
    folder = folder.parent_path();
    if (fs::is_directory(folder / ".git", unreadable)) return resolve_head(folder / ".git");
    const std::string link = first_line(folder / ".git");
    if (link.starts_with("gitdir: ")) return resolve_head(folder / link.substr(8));
  }
  return std::nullopt;
}

std::vector<std::string> describe_changes(const storage::Facts& before,
                                          const storage::Facts& after) {
  storage::Facts names = before;
  names.insert(after.begin(), after.end());
  std::vector<std::string> changes;
  for (const auto& fact : names) {
    const auto value_in = [&](const storage::Facts& facts) {
      const auto found = facts.find(fact.first);
      return found == facts.end() || found->second.empty() ? "(none)" : found->second;
    };
    if (value_in(before) != value_in(after)) {
      changes.push_back(fmt::format("{}: {} -> {}", fact.first, value_in(before), value_in(after)));
    }
  }
  return changes;
}

}  // namespace partune::tuner
