#include <fmt/core.h>

#include <algorithm>

#include "tuner/spec/keys.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Form = EditRule::Form;
using search::Expression;

constexpr std::string_view kRefined = "refined_recompute";

// Paddle's order, which decides the order of appended arguments. Other entries follow as written.
constexpr std::string_view kFirstEntries[] = {
    "dp_degree",
    "mp_degree",
    "pp_degree",
    "vpp_degree",
    "micro_batch_size",
    "sharding_degree",
    "sharding_stage",
    "use_recompute",
    "recompute_granularity",
    "local_batch_size",
    "gradient_accumulation_steps",
    "global_batch_size",
    "sequence_parallel",
    kRefined,
};

constexpr std::pair<std::string_view, Form> kObjectForms[] = {
    {"flag", Form::kFlag},         {"switch", Form::kSwitch},     {"option", Form::kFlag},
    {"env", Form::kEnv},           {"file", Form::kFile},         {"file_from", Form::kNamedFile},
    {"append", Form::kWords},      {"override", Form::kOverride}, {"subcommand", Form::kSubcommand},
    {"assign", Form::kAssignment},
};

constexpr std::pair<std::string_view, std::string_view> kOverlapCases[] = {
    {"sharding_mp", "sharding > 1 and mp > 1 and pp == 1"},
    {"sharding_pp", "sharding > 1 and mp == 1 and pp > 1"},
    {"sharding_mp_pp", "sharding > 1 and mp > 1 and pp > 1"},
    {"no_overlap", "sharding == 1 or mp * pp == 1"},
};

std::string word_of(const Field& field) {
  return field.node().kind == Node::Kind::kBool ? search::to_text(field.scalar()) : field.text();
}

std::vector<std::string> words_of(std::span<const Field> fields) {
  std::vector<std::string> words;
  for (const Field& field : fields) words.push_back(word_of(field));
  return words;
}

bool is_object_form(const Field& entry) {
  const Node& node = entry.node();
  return node.is_object() ||
         (node.is_list() && !node.children.empty() && node.children[0].is_object());
}

// The start of an edit that is written as a list; nothing if Paddle would skip it too.
std::optional<EditRule> start_list_form(const Field& entry) {
  if (!entry.node().is_list() || entry.node().children.empty()) {
    entry.expected(R"(a list such as ["--flag", ""] or ["args.json", "key"], or an object)");
  }
  const Field target = entry.items().front();
  EditRule edit{.label = entry.name(), .literal = true};
  if (target.text().starts_with('-')) return edit;
  if (!has_document_extension(target.text())) {
    entry.warn(fmt::format("has no effect: \"{}\" is not a flag, -o, or a .json or .yaml file",
                           target.text()));
    return std::nullopt;
  }
  edit.form = Form::kFile;
  edit.target = target.path();
  return edit;
}

class RunCmdReader {
 public:
  RunCmdReader(const Spec& spec, const Invocation& command)
      : spec_(spec), command_(command), extras_(spec.space.extra_names()) {}

  void read_dimension(const Field& entry, std::vector<EditRule>& edits) const {
    if (entry.key() == kRefined && spec_.space.refined_operators.empty()) return;
    if (is_object_form(entry)) return read_objects(entry, edits);
    if (EditRule probe; !take_value_from_name(entry.key(), probe)) {
      return entry.warn("is an unknown key and has no effect" + advice(entry));
    }
    std::optional<EditRule> edit = start_list_form(entry);
    if (!edit) return;
    take_value_from_name(entry.key(), *edit);
    const std::vector<std::string> words = words_of(entry.items());
    if (edit->form == Form::kFile) {
      if (words.size() < 2 || words.size() > 3)
        entry.expected("[file, key] or [file, key, prefix]");
      edit->key = words[1];
      if (words.size() == 3) edit->prefix = words[2];
    } else {
      const bool is_override = words[0] == "-o";
      if (is_override && words.size() < 2) entry.expected(R"(["-o", key])");
      edit->before = {words[0]};
      if (words.size() > 1) edit->prefix = is_override ? words[1] + "=" : words[1];
      if (words.size() > 2) edit->after.assign(words.begin() + 2, words.end());
    }
    edits.push_back(std::move(*edit));
  }

  // Entries of the stage blocks and of sharding_overlap: words, or [file, key, value, ...].
  void read_constants(const Field& entry, std::vector<EditRule>& edits) const {
    if (!entry) return;
    if (is_object_form(entry)) return read_objects(entry, edits);
    std::optional<EditRule> edit = start_list_form(entry);
    if (!edit) return;
    const std::vector<Field> items = entry.items();
    if (edit->form == Form::kWords) {
      edit->before = words_of(items);
      edits.push_back(std::move(*edit));
      return;
    }
    if (items.size() < 3 || items.size() % 2 == 0) entry.expected("[file, key, value]");
    for (std::size_t at = 1; at < items.size(); at += 2) {
      edit->key = items[at].text();
      edit->constant = items[at + 1].node();
      edits.push_back(*edit);
    }
  }

  void read_overlap(const Field& entry, std::vector<EditRule>& edits) const {
    const auto* found =
        std::ranges::find(kOverlapCases, entry.key(), [](const auto& row) { return row.first; });
    const bool paired = spec_.dp_estimation.has_value();
    if (found == std::end(kOverlapCases) || (paired && entry.key() == "no_overlap")) {
      entry.fail(fmt::format("is not a case. Use sharding_mp, sharding_pp{} sharding_mp_pp{}",
                             paired ? " or" : ",", paired ? "" : " or no_overlap"));
    }
    const auto condition = [&](bool overlap) {
      const std::string pairing = fmt::format(" and {} == {}", kOverlapDimension, overlap);
      return Expression(std::string(found->second) + (paired ? pairing : ""),
                        std::vector{std::string(kOverlapDimension)});
    };
    const std::vector<Field> items = entry.items();
    std::vector<EditRule> added;
    const bool has_off_value = paired && items.size() == 4 && items[0].node().is_text() &&
                               has_document_extension(items[0].text());
    if (has_off_value) {  // [file, key, value if on, value if off]
      EditRule edit = start_list_form(entry).value();
      edit.key = items[1].text();
      for (const bool overlap : {true, false}) {
        edit.constant = items[overlap ? 2 : 3].node();
        edit.when = condition(overlap);
        edits.push_back(edit);
      }
      return;
    }
    read_constants(entry, added);
    for (EditRule& edit : added) {
      if (edit.when) entry.fail("cannot have a condition of its own. Move it to run_cmd");
      edit.when = condition(true);
      edits.push_back(std::move(edit));
    }
  }

 private:
  void read_objects(const Field& entry, std::vector<EditRule>& edits) const {
    for (const Field& object : entry.items()) {
      EditRule edit = read_target(object);
      read_value(object, entry, edit);
      if (const Field when = object["when"]) edit.when = expression(when);
      if (const Field because = object["because"]) edit.because = because.text();
      edit.takes_list = object["takes_list"].maybe_boolean().value_or(false);
      const bool never_applies =
          edit.when && edit.when->is_constant() && !edit.when->holds({{}, {}, {}});
      if (meets_given_keys(object, command_) && !never_applies) edits.push_back(std::move(edit));
    }
  }

  static EditRule read_target(const Field& object) {
    EditRule edit{.label = object.name()};
    int targets = 0;
    for (const auto& [name, form] : kObjectForms) {
      const Field target = object[name];
      if (!target) continue;
      ++targets;
      edit.form = form;
      edit.target = form == Form::kFile ? target.path().string() : target.text();
      if (name == "flag" && !edit.target.starts_with('-'))
        target.expected("a flag with its dashes");
      if (form != Form::kWords && form != Form::kFile &&
          (edit.target.empty() || edit.target.find('=') != std::string::npos)) {
        target.expected("a name");
      }
    }
    if (targets != 1) {
      object.fail(
          "needs exactly one of flag, switch, option, override, env, append, subcommand, "
          "file and file_from");
    }
    const Field key = object["key"];
    if (edit.form == Form::kFile || edit.form == Form::kNamedFile) {
      edit.key = key.text();
    } else if (key) {
      key.fail("belongs with file or file_from");
    }
    if (edit.form == Form::kWords) edit.prefix = edit.target;
    return edit;
  }

  void read_value(const Field& object, const Field& entry, EditRule& edit) const {
    if (const Field prefix = object["prefix"]) edit.prefix += prefix.text();
    if (const Field map = object["map"]) {
      if (!map.node().is_object()) map.expected(R"(an object such as {"full": "uniform"})");
      edit.map = map.node();
    }
    const Field value = object["value"];
    if (const Field formula = object["expr"]) {
      if (value.is_written()) object.fail("has both value and expr. Keep only one of them");
      edit.expression = expression(formula);
    } else if (value.is_written()) {
      const bool is_steps = value.node().text == "{trial_steps}";
      const std::int64_t most = spec_.limits.steps_to_allow();
      const std::int64_t steps = std::min(most, spec_.goal.planned_steps.value_or(most));
      edit.constant = is_steps ? Node::from_value(steps) : value.node();
    } else if (!take_value_from_name(entry.key(), edit)) {
      object.fail("needs a value or an expr, as its key is not a dimension" + advice(entry));
    }
  }

  bool take_value_from_name(const std::string& name, EditRule& edit) const {
    if (name == kRefined) {
      edit.refined_operators = spec_.space.refined_operators;
      return !edit.refined_operators.empty();
    }
    const auto variable = search::find_variable(name, extras_);
    if (!variable || name == "nodes" || name == "gpus_per_node" || name == "on_cpu") return false;
    edit.expression = Expression(*variable);
    return true;
  }

  Expression expression(const Field& field) const {
    Expression parsed = field.expression(extras_);
    if (parsed.mentions("on_cpu")) field.fail("cannot use on_cpu, which only constraints know");
    if (parsed.mentions("nodes") || parsed.mentions("gpus_per_node")) {
      field.fail("cannot use nodes or gpus_per_node, which only constraints know. Try num_gpus");
    }
    return parsed;
  }

  std::string advice(const Field& entry) const {
    std::vector<std::string> names = search::variable_names(extras_);
    names.insert(names.end(),
                 {std::string(kRefined), "search_stage", "run_best_stage", "generate_launch_cfg"});
    return suggestion(entry.key(), names);
  }

  const Spec& spec_;
  const Invocation& command_;
  std::vector<std::string> extras_;
};

// allow_in_trials also stops a preset from switching the setting, or its kind, off.
bool is_lifted(const Field& entry, const EditRule& edit, const std::vector<std::string>& allowed) {
  const std::string& name = edit.key.empty() ? edit.target : edit.key;
  const bool is_the_presets = entry.node().line == 0;
  return is_the_presets && std::ranges::any_of(allowed, [&](const std::string& each) {
           return each == entry.key() || each == name || "--" + each == name;
         });
}

std::vector<std::string> read_variables_read(const Field& field, const Spec& spec) {
  std::vector<std::string> known = spec.space.extra_names();
  for (const search::Dimension& row : search::dimensions()) known.emplace_back(row.key);
  if (const auto all = to_bool(field.node().text)) return *all ? known : std::vector<std::string>{};
  for (const Field& item : field.items()) {
    if (std::ranges::count(known, item.text()) > 0) continue;
    item.fail(fmt::format("is {}, not a dimension{}", item.text(), suggestion(item.text(), known)));
  }
  return field.texts();
}

}  // namespace

void read_run_cmd_keys(const Field& root, const Invocation& command, Spec& spec) {
  RunCmd& run_cmd = spec.run_cmd;
  const RunCmdReader reader(spec, command);

  run_cmd.allowed_in_trials = root["allow_in_trials"].texts();
  std::vector<Field> entries = root["run_cmd"].members();
  std::ranges::stable_sort(entries, {}, [](const Field& entry) {
    return std::ranges::find(kFirstEntries, entry.key());
  });
  for (const Field& entry : entries) {
    if (entry.key() == "search_stage" || entry.key() == "run_best_stage") {
      auto& edits = entry.key() == "search_stage" ? run_cmd.search_stage : run_cmd.run_best_stage;
      for (const Field& setting : entry.members()) {
        std::vector<EditRule> added;
        reader.read_constants(setting, added);
        for (EditRule& edit : added)
          edit.preset_entry = setting.node().line == 0 ? setting.key() : "";
        std::ranges::copy_if(added, std::back_inserter(edits), [&](const EditRule& edit) {
          return !is_lifted(setting, edit, run_cmd.allowed_in_trials);
        });
      }
    } else if (entry && entry.key() != "generate_launch_cfg" && !entry.key().starts_with('_')) {
      reader.read_dimension(entry, run_cmd.dimensions);
    }
  }
  if (const Field algorithm = root["search_algo"]; !algorithm.node().is_text()) {
    for (const Field& entry : algorithm["sharding_overlap"].members()) {
      reader.read_overlap(entry, run_cmd.sharding_overlap);
    }
  }

  if (const Field options = root["output_dir_options"]) {
    const std::optional<bool> enabled = to_bool(options.node().text);
    if (!enabled) run_cmd.output_dir_options = options.texts();
    if (enabled == false) run_cmd.output_dir_options.clear();
  }
  run_cmd.checkpoint_options = root["checkpoint_options"].texts();
  // Removing a preset's entry, as with "loading": null, is a wish for what it prevents.
  if (const Node* stage = root["run_cmd"].node().find("search_stage")) {
    for (const Node& entry : stage->children) {
      if (entry.is_null()) run_cmd.allowed_in_trials.push_back(entry.key);
    }
  }
  run_cmd.passes_local_rank = root["pass_local_rank"].maybe_boolean().value_or(false);
  run_cmd.keeps_trial_output = root["keep_trial_output"].maybe_boolean().value_or(false);
  run_cmd.writable = root["writable"].texts();
  run_cmd.variables_read = read_variables_read(root["reads_variables"], spec);
  run_cmd.output_in_trial_folder = root["output_in_trial_folder"].maybe_boolean().value_or(false);
  run_cmd.edit_in_place = root["edit_in_place"].maybe_boolean().value_or(false);
}

}  // namespace partune::tuner
