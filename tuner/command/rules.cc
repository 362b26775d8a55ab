#include "tuner/command/rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tuner/invocation/names.h"
#include "tuner/invocation/questions.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Form = EditRule::Form;

auto blocks_of(auto& run_cmd) {
  return std::array{&run_cmd.dimensions, &run_cmd.search_stage, &run_cmd.run_best_stage,
                    &run_cmd.sharding_overlap};
}

bool sets_option(const EditRule& rule) {
  return (rule.form == Form::kFlag || rule.form == Form::kSwitch) && !rule.target.starts_with('-');
}

// A script whose arguments start with a file ignores or refuses further flags. So may one that has
// all of its options in the file of --config.
std::optional<std::string> find_home(const RunCmd& run_cmd, const Invocation& command) {
  if (auto file = command.leading_file()) return file;
  std::optional<std::string> home;
  for (const auto* rules : {&run_cmd.dimensions, &run_cmd.search_stage}) {
    for (const EditRule& rule : *rules) {
      const auto given = sets_option(rule) ? command.find_option(rule.target) : std::nullopt;
      if (!given || given->is_inside) continue;
      if (given->place.form != Place::kFile) return std::nullopt;
      home = command.files().all()[command.files().recipes().front()].path;
    }
  }
  return home;
}

// The place of the rule's key, in what its option holds or names. Nothing if that is no file.
std::optional<Place> place_inside(const EditRule& rule, const Invocation& command) {
  const std::optional<GivenSetting> holder = command.find_option(rule.target);
  if (!holder || !is_truthy(holder->value) || holder->is_bare_flag ||
      holder->value.kind == Node::Kind::kBool || search::is_null(typed_value(holder->value)))
    return std::nullopt;
  const Place& place = holder->place;
  if (holder->value.is_object()) {
    return place.key.empty() ? Place{Place::kJsonWord, place.name, rule.key}
                             : Place{place.form, place.name, place.key + "." + rule.key};
  }
  const auto file = command.files().named_in(place, holder->value.text);
  return Place{Place::kFile, file ? command.files().all()[*file].path.string() : holder->value.text,
               rule.key};
}

std::optional<Place> place_in_document(const EditRule& rule, const Invocation& command) {
  if (rule.form == Form::kFile) return Place{Place::kFile, rule.target, rule.key};
  return rule.form == Form::kNamedFile ? place_inside(rule, command) : std::nullopt;
}

void add_once(const std::string& text, Words& texts) {
  if (std::ranges::count(texts, text) == 0) texts.push_back(text);
}

void set_in_document(const EditRule& rule, const Place& place, const Node& value,
                     const Invocation& command, Draft& draft) try {
  const bool has_includes =
      place.form == Place::kFile && command.files().at(place.name).has_includes;
  draft.set(place, value,
            {.writes_null = rule.literal, .creates_parents = !rule.literal || has_includes});
} catch (const std::invalid_argument& error) {
  throw InputError(fmt::format("{} cannot set {} in {}{}: {}", rule.label, place.key,
                               place.form == Place::kFile ? "" : "the JSON of ", place.name,
                               error.what()));
}

// An object in Paddle's file forms; elsewhere "op:count,op:count", which PaddleNLP takes today.
Node refined_counts(const EditRule& rule, const search::Config& config) {
  Node object = Node::object();
  Words pairs;
  for (const std::string& name : rule.refined_operators) {
    pairs.push_back(name + ":" + object.set(name, Node::from_value(config.get(name))).text);
  }
  const bool as_object = rule.literal && rule.form == EditRule::Form::kFile && rule.prefix.empty();
  return as_object ? object : Node::from_value(join(pairs, ","));
}

Node mapped(const EditRule& rule, const Node& value) {
  const std::string word = to_word(value);
  // JSON's spelling of a key serves as well as Python's.
  for (const std::string& key : {word, to_compact_json(value)}) {
    if (const Node* found = rule.map.find(key)) return *found;
  }
  Words known;
  for (const Node& entry : rule.map.children) known.push_back(entry.key);
  throw InputError(
      fmt::format("{} cannot pass {} to this command, because its map has only {}. Search only "
                  "those values, or add this one to the map",
                  rule.label, word, join(known, ", ")));
}

}  // namespace

BoundRules::BoundRules(const Spec& spec, Invocation users_command)
    : command(std::move(users_command)), run_cmd(spec.run_cmd), home(find_home(run_cmd, command)) {
  // allow_in_trials may spell a flag as the command does, as in resume_from.
  std::erase_if(run_cmd.search_stage, [&](const EditRule& rule) {
    return std::ranges::any_of(run_cmd.allowed_in_trials, [&](const std::string& name) {
      return !same_option(name, rule.target) && names_option("--" + name, rule.target);
    });
  });
  Words appended;
  for (const auto* rules : blocks_of(run_cmd)) {
    for (const EditRule& rule : *rules) {
      std::ranges::copy(rule.before, std::back_inserter(appended));
      const std::optional<Place> place = place_in_document(rule, command);
      try {
        if (place && place->form == Place::kFile) command.require_file(place->name);
        if (home && sets_option(rule)) command.require_file(*home);
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}: {}", spec.path.string(), rule.label, error.what()));
      }
    }
  }
  command.follow_also(appended);
  for (auto* rules : blocks_of(run_cmd)) {
    std::erase_if(*rules, [&](const EditRule& rule) {
      const std::optional<Place> place = place_in_document(rule, command);
      if (!place && rule.form == Form::kNamedFile) add_once(rule.target, absent_options);
      if (!place) return rule.form == Form::kNamedFile;
      if (place->form != Place::kFile || run_cmd.edit_in_place) return false;
      const SourceFile& file = command.files().at(place->name);
      if (!file.is_named) add_once(file.path, unnamed_files);
      return !file.is_named;
    });
  }
}

void BoundRules::apply(const EditRule& rule, Node value, const std::filesystem::path& own_folder,
                       Draft& draft) const {
  constexpr std::string_view kPlaceholder = "{trial_dir}";
  if (!rule.literal && value.text.starts_with(kPlaceholder))
    value = Node::from_value(own_folder.string() + value.text.substr(kPlaceholder.size()));
  const Operands operands = rule.form == Form::kSwitch           ? Operands::kNone
                            : rule.takes_list || value.is_list() ? Operands::kMany
                                                                 : Operands::kOne;
  if (sets_option(rule)) return draft.set_option(rule.target, value, operands, home);
  if (const std::optional<Place> place = place_in_document(rule, command))
    return set_in_document(rule, *place, value, command, draft);
  if (rule.form == Form::kWords) {
    Words words = rule.before;
    if (!value.is_null() || (rule.literal && rule.expression)) words.push_back(to_word(value));
    std::ranges::copy(rule.after, std::back_inserter(words));
    return draft.append(words);
  }
  const Place::Form form = rule.form == Form::kEnv          ? Place::kVariable
                           : rule.form == Form::kOverride   ? Place::kOverride
                           : rule.form == Form::kAssignment ? Place::kAssignment
                           : rule.form == Form::kSubcommand ? Place::kSubcommand
                                                            : Place::kFlag;
  draft.set({form, rule.target}, value, {operands});
}

std::optional<Node> rule_value(const EditRule& rule, const search::Scope& scope) {
  if (rule.when && !rule.when->holds(scope)) return std::nullopt;
  Node value = rule.constant.value_or(Node{});
  if (rule.expression) {
    value = Node::from_value(rule.expression->evaluate(scope));
    // A dimension that is not searched leaves the user's own setting alone.
    if (value.is_null() && !rule.literal) return std::nullopt;
  } else if (!rule.refined_operators.empty()) {
    value = refined_counts(rule, scope.config);
  }
  if (rule.map.is_object()) value = mapped(rule, value);
  if (rule.prefix.empty() || (value.is_null() && !rule.literal)) return value;
  return Node::from_value(rule.prefix + to_word(value));
}

bool carries(const EditRule& rule, const std::string& dimension) {
  return (rule.expression && rule.expression->mentions(dimension)) ||
         (rule.when && rule.when->mentions(dimension)) ||
         std::ranges::count(rule.refined_operators, dimension) > 0;
}

}  // namespace partune::tuner
