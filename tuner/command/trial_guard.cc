#include "tuner/command/trial_guard.h"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/invocation/foreign_settings.h"
#include "tuner/invocation/names.h"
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

bool is_true(const Node& value) { return value.is_scalar() && to_bool(value.text) == true; }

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

}  // namespace

TrialGuard::TrialGuard(const Spec& spec, const Invocation& command, bool may_resume)
    : spec_(spec), command_(command) {
  const Node table =
      parse_document(std::string(builtin_file(kHarmTable)), Syntax::kYaml, kHarmTable).root;
  for (const Node& row : table.find("kinds")->children) {
    if (std::ranges::count(spec.run_cmd.allowed_in_trials, row.key) > 0 ||
        (may_resume && row.key == "loading"))
      continue;
    const Node* off = row.find("off");
    const bool is_enforced = !spec.framework.empty() || row.key == "uploads";
    kinds_.push_back({row.find("harm")->text, texts_at(row, "switches"), texts_at(row, "names"),
                      off ? *off : Node{}, is_enforced});
    if (const Node* variables = row.find("variables")) {
      for (const Node& variable : variables->children) variables_[variable.key] = variable.text;
    }
  }
}

const TrialGuard::Kind* TrialGuard::kind_of_setting(const std::string& key,
                                                    const Node& value) const {
  if (!is_in_use(value)) return nullptr;
  // A bare flag may be followed by words that are not its own.
  const bool is_on =
      is_true(value) || (value.is_list() && to_bool(value.children.front().text).value_or(false));
  const auto found = std::ranges::find_if(kinds_, [&](const Kind& kind) {
    return matches_any(key, kind.names) ||
           (is_on && matches_any(key, kind.switches) && !is_negation(key));
  });
  const auto allows_it = [&](const std::string& name) {
    return key_matches(key, name) || names_option("--" + name, key);
  };
  return found == kinds_.end() || std::ranges::any_of(spec_.run_cmd.allowed_in_trials, allows_it)
             ? nullptr
             : &*found;
}

std::string TrialGuard::describe(const Draft::Seen& seen, const Kind& kind,
                                 std::string_view remedy) const {
  return fmt::format(
      "{} sets {} to {}, so a trial would {}. {}, or list {} in \"allow_in_trials\" if that is "
      "what you want",
      seen.source, seen.key, to_compact_json(seen.value), kind.harm, remedy, seen.key);
}

Words TrialGuard::disarm(Draft& draft, const std::filesystem::path& own_folder) const {
  draft.give_reason(Edit::Reason::kSafety);
  storage::Facts variables = variables_;
  for (auto& [name, value] : variables) {
    value = fmt::format(fmt::runtime(value), fmt::arg("trial_dir", own_folder.native()));
    if (!draft.is_decided({Place::kVariable, name}))
      draft.set({Place::kVariable, name}, Node::from_value(value), {});
  }
  Words warnings;
  const auto switch_off = [&](const Draft::Seen& seen) -> std::optional<Node> {
    // A recipe may list variables, which the script then sets over ours.
    const auto variable = variables.find(seen.key.substr(seen.key.rfind('.') + 1));
    if (variable != variables.end() && seen.place.form == Place::kFile && seen.value.is_scalar())
      return Node::from_value(variable->second);
    // A switch may stand just before the argument file.
    const Node& first = seen.value.is_list() && !seen.value.children.empty()
                            ? seen.value.children.front()
                            : seen.value;
    const bool is_bare = seen.place.form == Place::kFlag && command_.files().named_by(first.text);
    const Node on = Node::from_value(true);
    const Node& value = is_bare ? on : seen.value;
    const Kind* kind = kind_of_setting(seen.key, value);
    if (kind == nullptr || draft.is_decided(seen.place)) return std::nullopt;
    if (!kind->is_enforced) {
      warnings.push_back(fmt::format("{}: {}", spec_.path.string(),
                                     describe(seen, *kind,
                                              "Leave it out while you tune, or switch it off in a "
                                              "tuner file's run_cmd.search_stage")));
      return seen.value;
    }
    for (const Node& off : kind->off.children) {
      if (key_matches(seen.key, off.key)) return Node::from_value(off.text);
    }
    return is_true(value) ? Node::from_value(false) : Node{};
  };
  draft.change_each(switch_off, /*with_hydras_files=*/true);
  check_foreign_files(draft, warnings);
  return warnings;
}

void TrialGuard::check_foreign_files(const Draft& draft, Words& warnings) const {
  for (const auto& [path, text] : command_.files().foreign_files()) {
    for (const Node& setting :
         settings_in_text(text, /*only_literals=*/path.ends_with(".py")).children) {
      // The line has the last word, as --a.b or --a.no_b has on a.b.
      const std::string& key = setting.key;
      const Kind* kind = kind_of_setting(key, setting);
      if (kind == nullptr || draft.has_flag(key) ||
          draft.has_flag(std::string(key).insert(key.rfind('.') + 1, "no_")))
        continue;
      std::string message =
          describe({{}, key, setting, path}, *kind,
                   "partune cannot edit that file, so move the setting to the command line");
      for (const std::string& cause : command_.files().unreadable()) {
        if (cause.starts_with(path)) message += ". The file could not be read: " + cause;
      }
      if (kind->is_enforced) throw InputError(message);
      warnings.push_back(fmt::format("{}: {}", spec_.path.string(), message));
    }
  }
}

}  // namespace partune::tuner
