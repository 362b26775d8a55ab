#include "tuner/command/trial_guard.h"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/text/builtin.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

constexpr const char* kHarmTable = "harmful_settings.yaml";

Words texts_at(const Node& object, std::string_view key) { return to_words(*object.find(key)); }

bool matches_any(std::string_view key, const Words& patterns) {
  return std::ranges::any_of(patterns, [&](const auto& each) { return key_matches(key, each); });
}

bool is_true(const Node& value) { return value.is_scalar() && parse_boolean(value.text) == true; }

bool is_in_use(const Node& value) {
  if (value.is_list()) return std::ranges::any_of(value.children, is_in_use);
  // A vocabulary maps the word "resume" to a number.
  if (value.kind == Node::Kind::kNumber) return is_true(value);
  const std::string word = to_lower(value.text);
  return is_truthy(value) && word != "none" && word != "null" && word != "[]" && word != "never";
}

bool is_negation(std::string_view key) {
  return matches_any(key, {"no_*", "disable_*", "skip_*", "dont_*"});
}

// Whether the line says the last word on a key of a file, as --a.b or --a.no_b does on a.b.
bool is_overridden(const std::string& key, const Words& args) {
  const std::size_t last = key.rfind('.') + 1;
  return has_flag(args, key) || has_flag(args, key.substr(0, last) + "no_" + key.substr(last));
}

}  // namespace

TrialGuard::TrialGuard(const Spec& spec, const BoundCommand& command)
    : spec_(spec), command_(command) {
  const Node table =
      parse_document(std::string(builtin_file(kHarmTable)), Syntax::kYaml, kHarmTable).root;
  for (const Node& row : table.find("kinds")->children) {
    if (std::ranges::count(spec.run_cmd.allowed_in_trials, row.key) > 0) continue;
    const Node* off = row.find("off");
    const bool is_enforced = !spec.framework.empty() || row.key == "uploads";
    kinds_.push_back({row.key, row.find("harm")->text, texts_at(row, "switches"),
                      texts_at(row, "names"), off ? *off : Node{}, is_enforced});
    if (const Node* variables = row.find("variables")) {
      for (const Node& variable : variables->children) variables_[variable.key] = variable.text;
    }
  }
}

// The tuner file allows it, searches it, or sets it for trials itself.
bool TrialGuard::is_wanted(const std::string& key, const Node& value) const {
  const auto sets_it = [&](const BoundEdit& bound) {
    const Edit& edit = bound.edit;
    const std::string& name = edit.form == Edit::Form::kFile ? edit.key : edit.target;
    return std::ranges::any_of(settings_in(edit.before),
                               [&](const WordSetting& own) { return own.full_key() == key; }) ||
           (same_option(key, name) && edit.constant && to_word(*edit.constant) == to_word(value));
  };
  const auto allows_it = [&](const std::string& name) {
    return key_matches(key, name) || names_option("--" + name, key);
  };
  const auto searches_it = [&](const BoundEdit& bound) {
    return same_option(key,
                       bound.edit.form == Edit::Form::kFile ? bound.edit.key : bound.edit.target);
  };
  return std::ranges::any_of(spec_.run_cmd.allowed_in_trials, allows_it) ||
         std::ranges::any_of(command_.dimensions, searches_it) ||
         std::ranges::any_of(command_.search_stage, sets_it);
}

const TrialGuard::Kind* TrialGuard::kind_of_setting(const std::string& key,
                                                    const Node& value) const {
  if (!is_in_use(value)) return nullptr;
  // A bare flag may be followed by words that are not its own.
  const bool is_on = is_true(value) || (value.is_list() &&
                                        parse_boolean(value.children.front().text).value_or(false));
  const auto found = std::ranges::find_if(kinds_, [&](const Kind& kind) {
    return matches_any(key, kind.names) ||
           (is_on && matches_any(key, kind.switches) && !is_negation(key));
  });
  return found == kinds_.end() || is_wanted(key, value) ? nullptr : &*found;
}

std::optional<Node> TrialGuard::harmless_value(const std::string& key, const Node& value) const {
  const Kind* kind = kind_of_setting(key, value);
  if (kind == nullptr || !kind->is_enforced) return std::nullopt;
  for (const Node& off : kind->off.children) {
    if (key_matches(key, off.key)) return Node::from_value(off.text);
  }
  return is_true(value) ? Node::from_value(false) : Node{};
}

bool TrialGuard::disarm(const std::string& key, Node& value) const {
  std::optional<Node> off = harmless_value(key, value);
  if (!off) return false;
  off->key = value.key;
  off->plain_key = value.plain_key;
  value = std::move(*off);
  return true;
}

void TrialGuard::disarm(Words& words) const {
  std::vector<WordSetting> settings = settings_in(words);
  std::ranges::reverse(settings);  // so that the places of the rest hold
  for (WordSetting& setting : settings) {
    // A switch may stand just before the argument file.
    if (setting.end > setting.first + 1 && command_.sources.named_by(words[setting.first + 1])) {
      setting.value = Node::from_value(true);
      setting.end = setting.first + 1;
    }
    std::string& last = words[setting.end - 1];
    const bool is_one_word = setting.end == setting.first + 1;
    const std::string start = is_one_word ? last.substr(0, last.find('=') + 1) : "";
    const std::optional<Node> off = harmless_value(setting.full_key(), setting.value);
    if (!off) {
      const auto visit = [&](const std::string& key, Node& value) { return disarm(key, value); };
      if (setting.value.is_object() && visit_members(setting.value, visit, setting.key + "."))
        last = start + to_compact_json(setting.value);
    } else if (!setting.is_flag) {
      last = start + (off->is_null() ? "null" : off->text);
    } else {
      // A flag goes rather than reading False, which argparse's bool takes for true.
      if (!off->is_text()) setting.end = std::min(setting.end, setting.first + 2);
      const auto at = words.erase(words.begin() + setting.first, words.begin() + setting.end);
      if (off->is_text()) words.insert(at, {"--" + setting.key, off->text});
    }
  }
  override_hydra(words);
}

void TrialGuard::override_hydra(Words& words) const {
  for (const Node& setting : command_.hydra.settings) {
    const std::optional<Node> off = harmless_value(setting.key, setting);
    if (off && !has_override(words, setting.key))
      words.push_back(fmt::format("++{}={}", setting.key, off->is_null() ? "null" : off->text));
  }
}

MemberVisit TrialGuard::checker(std::string place, bool is_editable, Words& warnings) const {
  return [this, place = std::move(place), is_editable, &warnings](const std::string& key,
                                                                  const Node& value) {
    const Kind* kind = kind_of_setting(key, value);
    const bool is_real_output = !is_editable && value.is_text() && is_in_use(value) &&
                                matches_any(key, spec_.run_cmd.output_dir_options) &&
                                !matches_any(key, spec_.run_cmd.allowed_in_trials);
    if (kind == nullptr && !is_real_output) return false;
    const std::string message = fmt::format(
        "{} sets {} to {}, so a trial would {}. {}, or list {} in \"allow_in_trials\" if that is "
        "what you want",
        place, key, to_compact_json(value), kind ? kind->harm : "write to that folder",
        is_editable ? "Switch it off in run_cmd.search_stage"
                    : "partune cannot edit that file, so move the setting to the command line",
        key);
    if (kind ? kind->is_enforced : !spec_.framework.empty()) {
      std::string causes;
      for (const std::string& cause : command_.sources.unreadable()) {
        if (cause.starts_with(place)) causes += ". The file could not be read: " + cause;
      }
      throw InputError(message + causes);
    }
    if (is_real_output && has_document_extension(place)) return false;  // said of the whole file
    warnings.push_back(fmt::format("{}: {}", spec_.path.string(), message));
    return false;
  };
}

Words TrialGuard::check(const storage::Launch& launch) const {
  Words warnings;
  Node line = Node::object();
  for (WordSetting& setting : settings_in(launch.script_args))
    line.set(setting.full_key(), std::move(setting.value));
  visit_members(line, checker("the command line", /*is_editable=*/true, warnings));

  for (const SourceFile& file : command_.sources.files()) {
    if (!file.is_named) continue;
    const auto copy =
        std::ranges::find(launch.files, file.path.native(), &storage::ArgumentFile::original);
    Node root = copy == launch.files.end()
                    ? file.document.root
                    : parse_document(copy->content, file.document.syntax, copy->path).root;
    visit_file(file, root, checker(file.path, /*is_editable=*/true, warnings));
  }
  const MemberVisit check_hydra = checker("Hydra's config", /*is_editable=*/true, warnings);
  for (Node setting : command_.hydra.settings) {
    if (!has_override(launch.script_args, setting.key)) check_hydra(setting.key, setting);
  }
  for (const auto& [path, text] : command_.sources.foreign_files()) {
    Node root = settings_in_text(text, /*is_code=*/path.ends_with(".py"));
    std::erase_if(root.children, [&](const Node& setting) {
      return is_overridden(setting.key, launch.script_args);
    });
    visit_members(root, checker(path, /*is_editable=*/false, warnings));
  }
  return warnings;
}

}  // namespace partune::tuner
