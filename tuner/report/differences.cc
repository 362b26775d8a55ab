#include "tuner/report/differences.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "launcher/text.h"
#include "storage/json_columns.h"
#include "tuner/invocation/foreign_settings.h"
#include "tuner/record/provenance.h"
#include "tuner/record/value_kinds.h"
#include "tuner/text/document.h"
#include "tuner/text/errors.h"
#include "tuner/text/mask.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using storage::Facts;
using storage::Run;
using FileSettings = std::map<std::string, Facts>;

Facts leaves_of(const Node& root) {
  Facts facts;
  for (const auto& [key, value] : members_below(root)) {
    if (value->is_object()) continue;
    // A name that recurs, as in Python, collects its values.
    std::string& text = facts[key];
    text += (text.empty() ? "" : " ") + (value->is_text() ? value->text : to_compact_json(*value));
  }
  return facts;
}

Facts flattened(const std::string& json) {
  return json.empty() ? Facts{}
                      : leaves_of(parse_document(json, Syntax::kJson, "a stored tuner file").root);
}

// What an imported sweep does not know is zero or empty, and no difference.
Facts known_part(Facts facts) {
  std::erase_if(facts,
                [](const auto& fact) { return fact.second.empty() || fact.second == "0.0"; });
  return facts;
}

// The tuner file's keys among them are in the spec too.
Facts job_facts(const Run& run) {
  Facts facts = run.defining;
  std::erase_if(facts, [](const auto& fact) {
    const auto starts = [&](const char* section) { return fact.first.starts_with(section); };
    return std::ranges::any_of(
        std::array{"model_cfg.", "metric_cfg.", "run_cmd.", "GPU model", "cluster size"}, starts);
  });
  facts["search"] = run.algorithm;
  return facts;
}

Facts settings_in_file(const std::string& path, const std::string& text) try {
  return leaves_of(has_document_extension(path) ? parse_document(text, syntax_of(path), path).root
                                                : settings_in_text(text, /*only_literals=*/false));
} catch (const InputError&) {
  return {};  // its checksum still shows a change
}

// The paths of the files that stand for each other: those of one path, and then what is left, if
// that is one of its type on each side.
std::vector<std::pair<std::string, std::string>> pair_files(const FileSettings& before,
                                                            const FileSettings& after) {
  std::vector<std::pair<std::string, std::string>> pairs;
  std::map<std::filesystem::path, std::array<std::vector<std::string>, 2>>
      unpaired;  // by extension
  for (const auto& [path, settings] : before) {
    if (after.contains(path)) {
      pairs.emplace_back(path, path);
    } else {
      unpaired[std::filesystem::path(path).extension()][0].push_back(path);
    }
  }
  for (const auto& [path, settings] : after) {
    if (!before.contains(path))
      unpaired[std::filesystem::path(path).extension()][1].push_back(path);
  }
  for (const auto& [extension, sides] : unpaired) {
    if (sides[0].size() == 1 && sides[1].size() == 1) pairs.emplace_back(sides[0][0], sides[1][0]);
  }
  return pairs;
}

// Cuts long commands down to the words that differ, and the one before them.
void drop_common_words(std::string& one, std::string& other) {
  constexpr std::size_t kLongestKeptWhole = 60;
  if (std::max(one.size(), other.size()) <= kLongestKeptWhole) return;
  const std::vector<std::string> a = launcher::split(one, ' ');
  const std::vector<std::string> b = launcher::split(other, ' ');
  const std::ptrdiff_t same_start = std::ranges::mismatch(a, b).in1 - a.begin();
  const std::ptrdiff_t same_end =
      std::mismatch(a.rbegin(), a.rend() - same_start, b.rbegin(), b.rend() - same_start).first -
      a.rbegin();
  const auto middle = [&](const std::vector<std::string>& words) {
    const auto first = words.begin() + std::max<std::ptrdiff_t>(0, same_start - 1);
    return (same_start > 1 ? "... " : "") +
           launcher::join(std::vector(first, words.end() - same_end), " ") +
           (same_end > 0 ? " ..." : "");
  };
  one = middle(a);
  other = middle(b);
}

}  // namespace

FileSettings file_settings_of(const Report& report) {
  FileSettings all = report.file_settings;
  for (const Facts* files : {&report.run.argument_files, &report.run.settings_files}) {
    for (const auto& [path, text] : *files) {
      for (auto& [name, value] : all[path] = settings_in_file(path, text)) {
        value = with_names(value);
        // Of an older record, or of a file that is only included by another.
        const bool has_login = value.find("://") != std::string::npos &&
                               value.find_first_of("@?") != std::string::npos;
        if (is_named_credential(name, value) || (has_login && value.find('$') == std::string::npos))
          value = "(hidden)";
      }
    }
  }
  return all;
}

Section differences_section(std::string title, const std::vector<Difference>& differences) {
  Section section{.title = std::move(title), .columns = {{"In"}, {"What"}, {"Baseline"}, {"Here"}}};
  const auto shown = [](const std::string& value) { return value.empty() ? "(none)" : value; };
  for (Difference each : differences) {
    if (each.name == "command") drop_common_words(each.baseline_value, each.value);
    section.rows.push_back({each.kind, each.name, shown(each.baseline_value), shown(each.value)});
  }
  return section;
}

std::vector<Difference> find_differences(const Report& first, const Report& other) {
  const Run& baseline = first.run;
  const Run& run = other.run;
  std::vector<Difference> differences;
  const auto add = [&](const char* kind, Facts before, Facts after,
                       bool only_where_both_know = false) {
    Facts names = before;
    names.insert(after.begin(), after.end());
    for (const auto& fact : names) {
      const std::string& name = fact.first;
      if (only_where_both_know && !(before.contains(name) && after.contains(name))) continue;
      if (before[name] != after[name])
        differences.push_back({kind, name, before[name], after[name]});
    }
  };
  const bool are_both_ours = !baseline.defining.empty() && !run.defining.empty();
  add("hardware", known_part(flattened(storage::to_column(baseline.hardware))),
      known_part(flattened(storage::to_column(run.hardware))), !are_both_ours);
  if (!baseline.spec_json.empty() && !run.spec_json.empty()) {
    add("spec", flattened(baseline.spec_json), flattened(run.spec_json));
  } else if (baseline.model.global_batch_size > 0 && run.model.global_batch_size > 0) {
    const auto batch = [](const Run& of) {
      return Facts{{"model_cfg.global_batch_size", std::to_string(of.model.global_batch_size)}};
    };
    add("spec", batch(baseline), batch(run));
  }
  if (!are_both_ours) return differences;
  Facts job_before = job_facts(baseline);
  Facts job_after = job_facts(run);
  const FileSettings files_before = file_settings_of(first);
  const FileSettings files_after = file_settings_of(other);
  for (const auto& [before, after] : pair_files(files_before, files_after)) {
    const std::size_t known = differences.size();
    add("file", files_before.at(before), files_after.at(after));
    for (Difference& each : std::span(differences).subspan(known))
      each.name.insert(0, after + ": ");
    if (differences.size() == known) continue;  // the checksums may still tell of a hidden value
    job_before.erase(fmt::format("{}{}, checksum", kArgumentFileFact, before));
    job_after.erase(fmt::format("{}{}, checksum", kArgumentFileFact, after));
  }
  add("job", job_before, job_after);
  Facts imported = run.code;
  imported.erase(std::filesystem::path(run.script).lexically_normal());  // the job has its checksum
  add("code", baseline.code, imported, true);
  add("version", baseline.versions, run.versions);
  add("environment", baseline.environment, run.environment);
  return differences;
}

}  // namespace partune::tuner
