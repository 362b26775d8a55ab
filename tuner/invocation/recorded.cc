#include "tuner/invocation/recorded.h"

#include <algorithm>
#include <map>

#include "tuner/invocation/draft.h"
#include "tuner/invocation/names.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

// Each setting as an edit that adds it, by a name that is the same for all of its spellings.
std::map<std::string, Edit> settings_as_edits(storage::Launch launch) {
  for (const storage::ArgumentFile& file : launch.files) {
    for (std::string& word : launch.script_args) {
      if (word.ends_with(file.path))
        word.replace(word.size() - file.path.size(), word.npos, file.original);
    }
  }
  std::map<std::string, Edit> settings;
  for (const Words& words : split_into_settings(launch.script_args)) {
    const Place place = place_of_appended(words);
    settings[plain_name(place.name) + place.key] = {.place = place, .after = words};
  }
  const Invocation command(launch);
  for (const SourceFile& file : command.files().all()) {
    for (const auto& [key, value] : members_below(file.document.root)) {
      const Place place{Place::kFile, file.path, key};
      const bool names_copy =
          std::ranges::count(launch.files, value->text, &storage::ArgumentFile::path) > 0;
      if (!value->is_object())
        settings[shown_name(place)] = {.place = place,
                                       .after = {names_copy ? "" : to_compact_json(*value)}};
    }
  }
  return settings;
}

}  // namespace

std::string shown_value(const Place& place, const Words& words) {
  if (words.empty()) return "";
  const std::string& first = words.front();
  if (place.form == Place::kFile || place.form == Place::kJsonWord)
    return first.starts_with('"') ? parse_document(first, Syntax::kJson, place.name).root.text
                                  : first;
  if (place.form == Place::kVariable || place.form == Place::kAssignment) return first;
  if (place.form == Place::kSubcommand) return first.substr(place.name.size() + 1);
  if (!place.key.empty() || words.size() == 1) {
    const std::size_t equals = words.back().find('=');
    return equals == std::string::npos ? "on" : words.back().substr(equals + 1);
  }
  return join(std::span(words).subspan(1), " ");
}

std::string shown_name(const Place& place) {
  if (place.key.empty()) return place.name;
  if (place.form == Place::kAppended) return place.name + " " + place.key;
  return std::filesystem::path(place.name).lexically_normal().string() + ": " + place.key;
}

void change_texts(storage::Launch& launch, const TextChange& change) {
  const Invocation command(launch);
  Draft draft(command);
  draft.give_reason(Edit::Reason::kOutput);
  draft.change_each(
      [&](const Draft::Seen& seen) -> std::optional<Node> {
        std::string text = seen.value.text;
        if (seen.value.is_text()) change(seen.key, text);
        return text == seen.value.text ? std::nullopt : std::optional(Node::from_value(text));
      },
      /*with_hydras_files=*/false);
  storage::Launch changed = draft.render({});
  launch.script_args = std::move(changed.script_args);
  std::ranges::move(changed.edits, std::back_inserter(launch.edits));
  for (storage::ArgumentFile& file : changed.files)
    std::ranges::find(launch.files, file.original, &storage::ArgumentFile::original)->content =
        std::move(file.content);
  for (auto& [name, value] : launch.env) change(name, value);
  if (launch.output_dir) change("output_dir", *launch.output_dir);
}

Words with_edits_of(const storage::Launch& launch, const Words& tool_args) {
  const auto launchers_part = std::ranges::find(tool_args, "--");
  LineDraft line(split_line({tool_args.begin(), launchers_part}));
  for (Edit edit : launch.edits) {
    const Place::Form form = edit.place.form;
    if (edit.before == edit.after || form == Place::kFile || form == Place::kVariable) continue;
    const std::optional<std::size_t> index = line.find(edit.place);
    if (form == Place::kJsonWord || (!index && edit.after.empty())) return launch.script_args;
    // The tool may have joined a flag and its value.
    if (index && edit.before.size() == 1 && edit.before.front().find('=') != std::string::npos &&
        line.entries()[*index].value_at() == 0 && line.entries()[*index].words.size() > 1)
      edit.before.emplace_back();
    line.repeat(edit);
  }
  Words words = line.words();
  for (const storage::ArgumentFile& file : launch.files) {
    const auto is_copy = [&](const std::string& word) { return word.ends_with(file.path); };
    if (std::ranges::none_of(launch.script_args, is_copy)) continue;
    bool is_named = false;
    for (std::string& word : words) {
      const std::size_t value_at = word.find('=') + 1;
      if (!is_copy(word) && std::filesystem::path(word.substr(value_at)).filename() ==
                                std::filesystem::path(file.original).filename())
        word.replace(value_at, word.npos, file.path);
      is_named |= is_copy(word);
    }
    if (!is_named) return launch.script_args;
  }
  words.insert(words.end(), launchers_part, tool_args.end());
  return words;
}

std::vector<Edit> edits_between(const storage::Launch& own, const storage::Launch& tuned) {
  std::map<std::string, Edit> settings = settings_as_edits(tuned);
  for (auto& [name, old] : settings_as_edits(own))
    settings.try_emplace(name, Edit{.place = old.place}).first->second.before = old.after;
  std::vector<Edit> edits;
  for (auto& [name, edit] : settings) {
    const std::string before = shown_value(edit.place, edit.before);
    const std::string after = shown_value(edit.place, edit.after);
    if (before != after && edit.after != Words{""} &&
        (!to_bool(before) || to_bool(before) != to_bool(after)))
      edits.push_back(std::move(edit));
  }
  return edits;
}

}  // namespace partune::tuner
