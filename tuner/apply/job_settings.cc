#include "tuner/apply/job_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "tuner/invocation/names.h"
#include "tuner/record/user_command.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Kind = JobSetting::Kind;

void add_members(const Node& object, const std::string& id, const std::string& shown,
                 JobSettings& settings) {
  constexpr std::size_t kMostNeighbours = 4;
  Words neighbours;
  for (const Node& member : object.children) {
    if (neighbours.size() < kMostNeighbours) neighbours.push_back(id + "." + member.key);
  }
  for (const Node& member : object.children) {
    const std::string json = to_compact_json(member);
    const bool is_section = member.is_object();
    settings[id + "." + member.key] = {.kind = Kind::kKey,
                                       .name = member.key,
                                       .shown = shown + member.key,
                                       .text = member.is_scalar() ? member.text : json,
                                       .exact = is_section ? "" : json,
                                       .words = {json},
                                       .neighbours = neighbours};
    if (is_section) add_members(member, id + "." + member.key, shown + member.key + ".", settings);
  }
}

void add_word(const std::string& id, const std::string& word, JobSettings& settings) {
  settings[id] = {.name = word, .shown = id, .text = word, .exact = word, .words = {word}};
}

// A setting may move towards the start of the line, but not past a subcommand, and an override
// stays with its like.
void add_line(std::span<const LineEntry> line, JobSettings& settings) {
  Words passed{kScriptId};
  Words passed_overrides = passed;
  int word_count = 0;
  bool follows_option = false;  // Paddle's -o, which is part of the override after it
  for (const LineEntry& entry : line) {
    const bool has_option = std::exchange(follows_option, entry.words == Words{"-o"});
    if (follows_option) continue;
    if (entry.form == LineEntry::Form::kLoneWord) {
      passed = passed_overrides = {fmt::format("argument {}", ++word_count)};
      add_word(passed.front(), entry.words.front(), settings);
      continue;
    }
    const bool is_a_flag = entry.form == LineEntry::Form::kFlag;
    const std::string id = (is_a_flag ? "flag " : "override ") + plain_name(entry.name);
    JobSetting& setting = settings[id];
    const std::string text = entry.value.is_object()
                                 ? ""
                                 : join(entry.words, " ").append(" ").substr(entry.name.size() + 1);
    setting = {.kind = is_a_flag ? Kind::kFlag : Kind::kOverride,
               .name = entry.name,
               .shown = entry.name,
               .text = std::string(trim(text)),
               .exact = text,
               .earlier = setting.earlier + setting.exact,
               .words = entry.words,
               .neighbours = is_a_flag || has_option ? passed : passed_overrides};
    if (has_option) setting.words.insert(setting.words.begin(), "-o");
    if (entry.value.is_object()) add_members(entry.value, id, entry.name + ": ", settings);
    passed.insert(passed.begin(), id);
    if (is_a_flag) passed_overrides.clear();
    passed_overrides.insert(passed_overrides.begin(), id);
  }
}

}  // namespace

JobSettings flat_settings(const JobCommand& job, const DocumentTexts& texts) {
  JobSettings settings;
  add_word(kScriptId, launcher::file_name(job.script), settings);
  add_word("folder", job.folder, settings);
  for (std::size_t at = 0; at < job.head.size(); ++at)
    add_word(fmt::format("word {} of the launcher's line", at + 1), job.head[at], settings);
  for (const auto& [name, value] : job.environment) {
    settings["variable " + name] = {
        .kind = Kind::kVariable, .name = name, .shown = name, .text = value, .exact = value};
  }
  const Invocation command = job.read();
  add_line(command.line(), settings);
  // By their order, since a script may give the files that it writes a new name each time.
  int file_count = 0;
  for (const SourceFile& file : command.files().all()) {
    const auto text = texts.find(std::filesystem::weakly_canonical(file.path));
    ++file_count;
    add_members(text == texts.end()
                    ? file.document.root
                    : parse_document(text->second, file.document.syntax, file.path).root,
                fmt::format("file {}", file_count), file.path.string() + ": ", settings);
  }
  return settings;
}

std::set<std::string> differing_ids(const JobSettings& one, const JobSettings& other) {
  std::set<std::string> ids;
  for (const auto& [id, setting] : one) {
    const auto found = other.find(id);
    if (found == other.end() || found->second.exact != setting.exact) ids.insert(id);
  }
  for (const auto& [id, setting] : other) {
    if (!one.contains(id)) ids.insert(id);
  }
  return ids;
}

std::string describe_difference(const std::string& id, const JobSettings& from,
                                const JobSettings& to) {
  const auto value_in = [&](const JobSettings& settings) -> std::string {
    if (!settings.contains(id)) return kNotSet;
    return settings.at(id).text.empty() ? "on" : settings.at(id).text;
  };
  return fmt::format("{} {} -> {}", (to.contains(id) ? to : from).at(id).shown, value_in(from),
                     value_in(to));
}

}  // namespace partune::tuner
