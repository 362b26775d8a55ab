#include "tuner/record/job_inputs.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "launcher/confine/job_sight.h"
#include "tuner/record/provenance.h"
#include "tuner/record/value_kinds.h"
#include "tuner/record/withheld_record.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using storage::Facts;

constexpr const char* kAbsent = "absent";

std::string names_in_folder(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code unreadable;
  for (const fs::directory_entry& entry :
       fs::directory_iterator(launcher::as_job_sees(folder), unreadable)) {
    if (!entry.path().filename().native().starts_with('.')) names.insert(entry.path().filename());
  }
  return join(std::vector(names.begin(), names.end()), "/");
}

// A data set is too large to read twice, and a script that copies one gives it a new time.
storage::InputStamp stamp_of(const fs::path& path) {
  constexpr std::uintmax_t kMostBytesRead = 1 << 20;
  const bool is_generated = launcher::as_job_sees(path) != path;
  if (launcher::job_sees_folder(path)) return {is_generated, checksum(names_in_folder(path))};
  if (!is_readable_file(path)) return {is_generated, kAbsent};
  const std::uintmax_t size_bytes = size_of_file(path);
  std::error_code gone;
  const auto time = is_generated ? fs::file_time_type() : fs::last_write_time(path, gone);
  return {is_generated, fmt::format("{} {}", size_bytes,
                                    size_bytes <= kMostBytesRead
                                        ? checksum(read_file(path))
                                        : std::to_string(time.time_since_epoch().count()))};
}

// A renewed token or another port leaves the job as it was.
bool shapes_job(const std::string& name, const std::string& value) {
  return !describes_session(name) && !is_named_credential(name, value);
}

std::vector<std::string> changed_variables(const storage::Run& earlier, const storage::Run& run,
                                           const Withheld& withheld, bool counts_users_own) {
  std::vector<std::string> lines;
  Facts before = earlier.settings.line.variables;
  Facts after = run.settings.line.variables;
  for (Facts* variables : {&before, &after}) {
    std::erase_if(*variables,
                  [](const auto& each) { return !shapes_job(each.first, each.second); });
    for (auto& [name, value] : *variables) value = with_names(value);
  }
  if (counts_users_own) lines = describe_changes(before, after);

  const WithheldRecord record(earlier);
  for (const auto& [name, each] : withheld.values()) {
    const bool is_read = each.source == ValueSource::kRead;
    if (!shapes_job(name, each.value) || !(is_read || (counts_users_own && after.contains(name))))
      continue;
    if (!record.matches(name, each.value)) lines.push_back(name + " has another value");
    if (is_read && !record.sources().contains(name)) lines.push_back(name + " is set now");
  }
  for (const auto& [name, source] : record.sources()) {
    if (source == ValueSource::kRead && !withheld.values().contains(name) && shapes_job(name, name))
      lines.push_back(name + " is no longer set");
  }
  return lines;
}

}  // namespace

void record_sources_of_script(const JobOrigin& origin, std::span<const fs::path> files_read,
                              storage::Run& run) {
  std::string sources = join(origin.typed.words, "\n") + origin.job.shell_text;
  for (const auto& [name, value] : origin.typed.environment) {
    if (launcher::lookup(origin.inherited, name) != value && shapes_job(name, value))
      sources += name + "=" + value + "\n";
  }
  for (const fs::path& path : std::set(files_read.begin(), files_read.end())) {
    if (launcher::as_job_sees(path) == path && is_readable_file(path))
      sources += stamp_of(path).content;
  }
  // A few digits notice a change, and are too few to confirm a guess at a password among them.
  constexpr std::size_t kDigits = 5;
  const std::string digest = checksum(checksum(sources));
  run.settings.script_sources = digest.substr(digest.size() - kDigits);
}

storage::InputStamps stamps_of_inputs(std::span<const fs::path> files) {
  storage::InputStamps stamps;
  for (const fs::path& file : files) {
    const fs::path relative = file.lexically_relative(fs::current_path());
    const fs::path& name = relative.empty() || *relative.begin() == ".." ? file : relative;
    stamps[name] = stamp_of(name);
  }
  return stamps;
}

storage::InputStamps stamps_today(const storage::Run& earlier) {
  std::vector<fs::path> files;
  for (const auto& [path, stamp] : earlier.settings.inputs) files.emplace_back(path);
  return stamps_of_inputs(files);
}

std::string without_dates(std::string text) {
  static const RE2 stamp(R"(\d{2,4}([-_:.]\d\d){2,}([-_:.T]\d+)*|\d{6,}([-_T]\d+)*)");
  RE2::GlobalReplace(&text, stamp, "DATE");
  return text;
}

Facts without_passing_values(Facts defining) {
  static const RE2 of_flag(
      R"((?i)(\s-[-\w.]*?(?:[-_.]port|[-_.](?:out|output|save|log|logging|work|run|tmp)(?:[-_](?:dir|name|path))?)[ =])[^-\s]\S*)");
  static const RE2 of_address(R"((tcp://[\w.-]+:)\d+)");
  for (auto& [name, fact] : defining) {
    if (name.starts_with("run_cmd.")) fact = without_dates(fact);
    if (name != "command") continue;
    RE2::GlobalReplace(&fact, of_flag, R"(\1...)");
    RE2::GlobalReplace(&fact, of_address, R"(\1...)");
  }
  return defining;
}

std::vector<std::string> changed_input_files(const storage::Run& earlier,
                                             const storage::InputStamps& today,
                                             bool counts_generated) {
  constexpr std::size_t kMostFilesNamed = 5;
  std::vector<std::string> lines;
  for (const auto& [path, stamp] : earlier.settings.inputs) {
    const std::string now = today.contains(path) ? today.at(path).content : kAbsent;
    if (now == stamp.content || (stamp.is_generated && !counts_generated)) continue;
    lines.push_back(stamp.content == kAbsent
                        ? path + ", which trials looked for, is there now"
                        : fmt::format("{}, which trials read, {}", path,
                                      now == kAbsent ? "is gone" : "has changed"));
  }
  if (const std::size_t count = lines.size(); count > kMostFilesNamed) {
    lines.resize(kMostFilesNamed);
    lines.push_back(fmt::format("{} more files", count - kMostFilesNamed));
  }
  return lines;
}

InputChanges changes_of_inputs(const storage::Run& earlier, const storage::Run& run,
                               const Withheld& withheld) {
  const std::string& sources = earlier.settings.script_sources;
  if (sources.empty()) return {};  // an older partune looked at none of this
  // From the same sources, a script can only have worked out another date or random number.
  const bool has_new_sources = sources != run.settings.script_sources;
  InputChanges changes{changed_variables(earlier, run, withheld, has_new_sources)};
  // One that is gone has been moved here.
  std::error_code gone;
  if (fs::is_directory(earlier.working_dir, gone) &&
      !fs::equivalent(earlier.working_dir, run.working_dir, gone) &&
      (has_new_sources || !earlier.settings.writing.script_writes_files))
    changes.of_command.push_back(
        fmt::format("folder: {} -> {}", earlier.working_dir, run.working_dir));

  changes.of_files = changed_input_files(earlier, run.settings.inputs, has_new_sources);
  return changes;
}

}  // namespace partune::tuner
