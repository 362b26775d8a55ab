#include "tuner/command/confinement.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "launcher/cluster/address.h"
#include "launcher/confine/daemons.h"
#include "launcher/process/tracing.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using launcher::FileChange;

constexpr std::string_view kScriptViewPrefix = "script-";

std::string own_script_prefix() {
  return fmt::format("{}{}-", kScriptViewPrefix, launcher::host_name());
}

// Python's compiled files, and the folders and sockets that libraries make to talk to themselves.
bool is_worth_naming(const FileChange& change) {
  if (std::ranges::count(change.path, "__pycache__") > 0 ||
      std::ranges::count(change.path, ".git") > 0)
    return false;
  return change.is_removed || change.size_bytes > 0;
}

std::string describe_change(const FileChange& change) {
  if (change.path.parent_path() == "/proc")
    return "the signal to process " + change.path.filename().string();
  const fs::path relative = change.path.lexically_proximate(fs::current_path());
  const std::string path = *relative.begin() == ".." ? change.path : relative;
  constexpr double kMib = 1 << 20;
  if (change.is_removed) return "the removal of " + path;
  return change.size_bytes < kMib
             ? path
             : fmt::format("{} ({})", path, format_memory(change.size_bytes / kMib));
}

}  // namespace

void EarlyLines::enter(const fs::path& folder) {
  std::vector<fs::path> missing;
  for (fs::path each = folder; !fs::exists(each); each = each.parent_path())
    missing.push_back(each);
  if (!missing.empty()) {
    lent_folders_.emplace([&] {
      for (const fs::path& each : missing) rmdir(each.c_str());
      return true;
    });
    fs::create_directories(folder);
  }
  fs::current_path(folder);
}

void Confinement::add_writable(std::span<const std::string> paths,
                               const launcher::Environment& environment) {
  std::vector<std::string> all =
      launcher::split(launcher::lookup(environment, "PARTUNE_WRITABLE").value_or(""), ':');
  all.insert(all.end(), paths.begin(), paths.end());
  for (std::string& path : all) {
    if (path.empty()) throw InputError("a writable path is empty; name a file or a folder");
    if (path == "~" || path.starts_with("~/"))
      path.replace(0, 1, launcher::lookup(environment, "HOME").value_or("~"));
    path = fs::absolute(path).lexically_normal();
    if (std::ranges::count(writable, path) == 0) writable.push_back(path);
  }
}

void Confinement::require_possible() const {
  const std::optional<std::string> reason = is_off ? std::nullopt : launcher::why_not_confinable();
  if (!reason) return;
  throw InputError(fmt::format(
      "trials cannot be kept from your files and processes, because {}. Nothing was run. To accept "
      "that trials and a script's early lines do for real all that they say, pass --unconfined",
      *reason));
}

launcher::ViewPlan Confinement::plan(const fs::path& home, const std::string& name,
                                     const launcher::Environment& environment) const {
  launcher::ViewPlan plan{
      .home = home,
      .name = name,
      .temporary_folder = launcher::lookup(environment, "TMPDIR").value_or("/tmp"),
      .base = early_lines ? &early_lines->view() : nullptr};
  for (const std::string& path : writable) plan.passages.add({path});
  plan.passages.add_caches(environment, fs::current_path());
  return plan;
}

bool Confinement::stops_before(const launcher::Call& call) const {
  return !is_off && launcher::acts_elsewhere(call) &&
         std::ranges::count(let_run, launcher::program_name(call)) == 0;
}

std::string why_stopped_before(const launcher::Call& call, std::string_view who) {
  const std::string program = launcher::program_name(call);
  const auto is_program = [&](const std::string& word) {
    return fs::path(word).filename() == program;
  };
  std::vector<std::string> words(std::ranges::find_if(call.words, is_program), call.words.end());
  if (words.empty()) words.emplace_back();
  words.front() = program;
  // The rest may hold a password.
  const bool is_cut = words.size() > 2;
  if (is_cut) words.resize(words[1].starts_with('-') ? 1 : 2);
  return fmt::format(
      "{0} was stopped before `{1}`, because {2} {3}, where partune cannot keep it from your files "
      "and jobs. Leave that line out while you tune, or accept the risk with --let_run {2}",
      who, shell_join(words) + (is_cut ? " ..." : ""), program,
      call.outside_listener.empty() ? "acts through a daemon or on another host"
                                    : "connects to the daemon at " + call.outside_listener);
}

std::string describe_file_changes(std::vector<FileChange> changes) {
  constexpr std::size_t kMostNamed = 4;
  std::erase_if(changes, std::not_fn(is_worth_naming));
  std::ranges::stable_sort(changes, std::greater{}, &FileChange::size_bytes);
  std::vector<std::string> named;
  for (const FileChange& change : std::span(changes).first(std::min(changes.size(), kMostNamed)))
    named.push_back(describe_change(change));
  if (changes.size() > kMostNamed)
    named.push_back(fmt::format("{} more", changes.size() - kMostNamed));
  if (named.size() < 2) return named.empty() ? "" : named.front();
  return join(std::span(named).first(named.size() - 1), ", ") + " and " + named.back();
}

std::string name_for_script_view() {
  static int count = 0;  // `apply` holds several at once
  return fmt::format("{}{}-{}", own_script_prefix(), getpid(), ++count);
}

bool is_abandoned_view(const std::string& name) {
  if (!name.starts_with(own_script_prefix())) return !name.starts_with(kScriptViewPrefix);
  const std::string rest = name.substr(own_script_prefix().size());
  const std::optional<int> owner = launcher::to_int(rest.substr(0, rest.find('-')));
  return owner > 0 && kill(*owner, 0) != 0 && errno == ESRCH;
}

}  // namespace partune::tuner
