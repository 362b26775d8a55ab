#include "tuner/adopt/framework.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "tuner/invocation/names.h"
#include "tuner/spec/preset.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Value;

// Where an edit writes a dimension's value as it is, the user's own stands.
std::optional<Value> given_for(const Spec& spec, const std::string& name,
                               const Invocation& command) {
  for (const EditRule& edit : spec.run_cmd.dimensions) {
    if (!edit.expression || edit.expression->text() != name || edit.map.is_object()) continue;
    std::string option = edit.key.empty() ? edit.target : edit.key;
    std::string prefix = edit.prefix;
    if (edit.form == EditRule::Form::kWords) {
      const bool is_override = prefix.ends_with('=');
      option = is_override           ? prefix.substr(0, prefix.size() - 1)
               : edit.before.empty() ? ""
                                     : edit.before.front();
      if (is_override) prefix.clear();
    }
    const std::optional<GivenSetting> given = command.find(option);
    if (!given && edit.form == EditRule::Form::kSwitch) return false;
    if (!given) continue;
    const std::string text = to_word(given->value);
    return !prefix.empty() && text.starts_with(prefix) ? typed_value(text.substr(prefix.size()))
                                                       : typed_value(given->value);
  }
  return std::nullopt;
}

void set_read_value(Config& config, const std::string& name, const Value& value) {
  try {
    config.set(name, value);
  } catch (const std::invalid_argument&) {
    throw InputError(
        fmt::format("the command seems to set {} to {}, which it cannot be. Correct the command, "
                    "or state your own value",
                    name, search::to_text(value)));
  }
}

}  // namespace

const Node& Framework::part(std::string_view key) const {
  static const Node nothing;
  const Node* section = preset.find("tune");
  const Node* found = section ? section->find(key) : nullptr;
  return found ? *found : nothing;
}

std::string Framework::title() const { return part("title").is_null() ? name : part("title").text; }

std::vector<std::string> Framework::readers_of(const std::string& option) const {
  const RE2 pattern("[{|]" + option_pattern(plain_name("--" + option)) + "[}|:~]");
  std::vector<std::string> names;
  for (const Node& formula : part("reads").children) {
    if (RE2::PartialMatch(formula.text, pattern)) names.push_back(formula.key);
  }
  return names;
}

std::optional<Framework> recognise_framework(const Invocation& command) {
  const auto rank = [](const Framework& each) {
    return parse_number(each.part("rank").text).value_or(0);
  };
  std::optional<Framework> best;
  for (const std::string& name : preset_names()) {
    Framework framework{name, load_preset(name, "")};
    const Node& sign = framework.part("sign");
    if (sign.is_null() || !search::is_truthy(evaluate_formula(command, sign.text))) continue;
    if (!best || rank(framework) > rank(*best)) best = std::move(framework);
  }
  return best;
}

Config read_settings(const Framework& framework, const Invocation& command,
                     const launcher::JobShape& shape, const Config& stated,
                     const Config& fallbacks) {
  Config settings = fallbacks;
  settings.set("workers", std::int64_t{shape.nodes} * shape.devices_per_node);
  settings.set("on_cpu", shape.device_kind == "cpu");
  const auto take_stated = [&] {
    for (const search::Dimension& row : search::dimensions()) {
      if (stated.has(row.dim)) settings.set(row.dim, stated[row.dim]);
    }
    for (const search::Setting& extra : stated.extras()) settings.set(extra.name, extra.value);
  };
  take_stated();
  for (const Node& formula : framework.part("reads").children) {
    const Value value = evaluate_formula(command, formula.text, settings);
    const bool is_new =
        !search::find_dimension(formula.key) && search::is_null(settings.get(formula.key));
    if (!search::is_null(value) || is_new) set_read_value(settings, formula.key, value);
    take_stated();
  }
  return settings;
}

std::optional<std::string> warning_of_changed_batch(const Spec& spec, const Invocation& command,
                                                    const launcher::JobShape& shape) try {
  if (spec.framework.empty() || spec.baseline || spec.dp_estimation || !spec.has_layout ||
      spec.model.global_batch_size == 0)
    return std::nullopt;
  const Framework framework{spec.framework, load_preset(spec.framework, spec.path.parent_path())};
  // The preset's defaults alone say nothing of the user's batch.
  const auto sets_batch = [&](const Node& formula) {
    re2::StringPiece rest(formula.text);
    bool is_given = false;
    for (std::string names; RE2::FindAndConsume(&rest, R"(\$\{([^}:~]+))", &names);)
      is_given |= !search::is_null(answers_of(command)(names));
    return is_given && formula.key.ends_with("batch_size");
  };
  const std::string own =
      search::to_text(read_settings(framework, command, shape).get("global_batch_size"));
  const std::string ours = std::to_string(spec.model.global_batch_size);
  if (!(parse_number(own) > 0) || own == ours ||
      std::ranges::none_of(framework.part("reads").children, sets_batch))
    return std::nullopt;
  return fmt::format(
      "{}: model_cfg.global_batch_size is {}, which trials and the winner will use, but the "
      "command's own global batch is {}. Write {} there to keep it",
      spec.path.string(), ours, own, own);
} catch (const InputError&) {
  return std::nullopt;  // the command's own layout is for another cluster, and is replaced anyway
}

Config read_baseline(const Spec& spec, const Invocation& command, const launcher::JobShape& shape) {
  Framework framework{spec.framework};
  if (!spec.framework.empty())
    framework.preset = load_preset(spec.framework, spec.path.parent_path());
  const Config read = read_settings(framework, command, shape);
  Config baseline;
  for (const search::Dimension& row : search::dimensions()) {
    if (!spec.has_layout) break;
    const std::string key(row.key);
    if (read.has(row.dim)) {
      baseline.set(row.dim, read[row.dim]);
    } else if (const std::optional<Value> given = given_for(spec, key, command)) {
      // Scripts take 0 or -1 for a degree that is to follow from the others.
      if (!(row.kind == search::DimKind::kCount && parse_number(search::to_text(*given)) < 1))
        set_read_value(baseline, key, *given);
    }
  }
  for (const std::string& name : spec.space.extra_names())
    baseline.set(name, given_for(spec, name, command).value_or(Value{}));

  const Value batch =
      given_for(spec, "global_batch_size", command).value_or(read.get("global_batch_size"));
  const std::optional<double> own_batch = parse_number(search::to_text(batch));
  if (spec.has_layout && own_batch &&
      *own_batch != static_cast<double>(spec.model.global_batch_size)) {
    throw InputError(
        fmt::format("{}: model_cfg.global_batch_size is {}, but the command's own is {}, so the "
                    "baseline would do other work than the candidates. Make them equal",
                    spec.path.string(), spec.model.global_batch_size, search::to_text(batch)));
  }
  return baseline;
}

}  // namespace partune::tuner
