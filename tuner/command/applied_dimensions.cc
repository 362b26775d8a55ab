#include "tuner/command/applied_dimensions.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "launcher/starters.h"
#include "tuner/invocation/script_text.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Config;
using search::Dim;

// A dimension counts only where it makes a difference.
bool varies(const search::Dimension& row, std::span<const Config> candidates) {
  std::optional<int> seen;
  return std::ranges::any_of(candidates, [&](const Config& config) {
    if (!config.has(row.dim) && row.dim == Dim::kEtp) return false;  // it follows mp
    if (config.is_moot(row.dim)) return false;
    return std::exchange(seen, config[row.dim]).value_or(config[row.dim]) != config[row.dim];
  });
}

Words searched_dimensions(std::span<const Config> candidates) {
  Words names;
  if (candidates.empty()) return names;
  for (const search::Dimension& row : search::dimensions()) {
    if (varies(row, candidates)) names.emplace_back(row.key);
  }
  for (const search::Setting& first : candidates.front().extras()) {
    const auto differs = [&](const Config& config) {
      return config.get(first.name) != first.value;
    };
    if (std::ranges::any_of(candidates, differs)) names.push_back(first.name);
  }
  return names;
}

// The command's words, and the text of the scripts among them.
std::string command_text(const Invocation& command) {
  std::string text = join(command.source().args, " ") + "\n" + command.script().text;
  for (const std::filesystem::path& path : command.files().other_files()) {
    if (path.extension() == ".sh" || path.extension() == ".py")
      text += "\n" + read_script(path).text;
  }
  return text;
}

bool mentions_variable(const std::string& text, const std::string& variable) {
  for (std::size_t at = text.find(variable); at != std::string::npos;
       at = text.find(variable, at + 1)) {
    const auto next = static_cast<unsigned char>(text[at + variable.size()]);
    if (!std::isalnum(next) && next != '_') return true;
  }
  return false;
}

[[noreturn]] void refuse(const Spec& spec, const Words& searched, const BoundRules& rules) {
  std::string cause = "run_cmd passes none of them to this command";
  if (!rules.unnamed_files.empty()) {
    cause = fmt::format("run_cmd edits {}, which the command line never names",
                        join(rules.unnamed_files, ", "));
  } else if (!rules.absent_options.empty()) {
    cause = fmt::format("run_cmd edits the file that --{} names, and the command line has none",
                        join(rules.absent_options, " or --"));
  }
  throw InputError(fmt::format(
      "{}: no searched dimension ({}) can reach the script, so every trial would be the same: {}. "
      "Add run_cmd entries, and pass their file to the script. If the script finds the file by "
      "itself, set \"edit_in_place\": true, and partune backs the file up and restores it. The "
      "script "
      "can also read {} and the like, if you list those dimensions in \"reads_variables\"",
      spec.path.string(), join(searched, ", "), cause, variable_for(searched.front())));
}

// Every trial of such a wrapper would run the same job. One that sources another may pass them on.
void refuse_deaf_wrapper(const Spec& spec, const BoundRules& rules) {
  const Invocation::Source& source = rules.command.source();
  const bool follows_shell = launcher::is_shell(source.script) && !source.args.empty();
  const std::string& path = follows_shell ? source.args.front() : source.script;
  const std::optional<std::string> text = launcher::read_shell_script(path);
  const auto is_variable = [](const EditRule& rule) { return rule.form == EditRule::Form::kEnv; };
  if (!text || spec.run_cmd.edit_in_place || rules.run_cmd.dimensions.empty() ||
      std::ranges::any_of(rules.run_cmd.dimensions, is_variable) ||
      !RE2::PartialMatch(*text, R"(python|\.py\b|torchrun|accelerate|deepspeed)") ||
      RE2::PartialMatch(*text,
                        R"(\$\{?([@*#1-9]|PARTUNE_)|getopts|for \w+;? *do|(?m)^\s*(source|\.) )")) {
    return;
  }
  throw InputError(
      fmt::format("{} never uses its arguments, so every trial would be the same. Pass \"$@\" on "
                  "to the training script, or use `partune tune -- bash {}`, which needs no edit",
                  path, shell_quote(path)));
}

// Layers are dealt out to stages by the tuner file's count.
void warn_of_other_depth(const Spec& spec, const Invocation& command, Words& warnings) {
  const std::optional<GivenSetting> given = command.find_option("num_layers");
  const std::optional<double> layers = given ? parse_number(given->value.text) : std::nullopt;
  if (!layers || spec.model.num_layers == 0 || *layers == spec.model.num_layers) return;
  warnings.push_back(
      fmt::format("{}: model_cfg.num_layers is {}, but the command gives {}, so pipelines may be "
                  "split wrongly. Make the two agree",
                  spec.path.string(), spec.model.num_layers, given->value.text));
}

AppliedDimensions::Batch batch_passed(const BoundRules& rules, const Words& variables) {
  using Batch = AppliedDimensions::Batch;
  for (const std::string name :
       {"gradient_accumulation_steps", "acc_steps", "global_batch_size", "local_batch_size"}) {
    const auto passes = [&](const EditRule& rule) { return carries(rule, name); };
    if (std::ranges::count(variables, name) > 0 ||
        std::ranges::any_of(rules.run_cmd.dimensions, passes))
      return Batch::kKept;
  }
  const auto is_given = [&](const char* option) {
    return rules.command.find_option(option).has_value();
  };
  if (std::ranges::any_of(
          std::array{"global_batch_size", "global_batch", "total_batch_size", "gbs"}, is_given))
    return Batch::kKept;
  const bool is_fixed = std::ranges::any_of(
      std::array{"gradient_accumulation_steps", "accumulate_steps", "grad_accum_steps"}, is_given);
  return is_fixed ? Batch::kFixedAccumulation : Batch::kUnknown;
}

}  // namespace

AppliedDimensions check_applied(const Spec& spec, const BoundRules& rules,
                                std::span<const Config> candidates) {
  const Invocation& command = rules.command;
  const std::string text = command_text(command);
  AppliedDimensions applied{.searched = searched_dimensions(candidates)};
  const Words& searched = applied.searched;
  for (const std::string& name : search::variable_names(spec.space.extra_names())) {
    if (std::ranges::count(spec.run_cmd.variables_read, name) > 0 ||
        mentions_variable(text, variable_for(name))) {
      applied.through_variables.push_back(name);
    }
  }

  if (!searched.empty() && applied.through_variables.empty()) refuse_deaf_wrapper(spec, rules);
  bool reaches_any = false;
  for (const std::string& name : searched) {
    const auto passes = [&](const EditRule& rule) {
      return carries(rule, name) && std::ranges::any_of(candidates, [&](const Config& config) {
               return !rule.when ||
                      rule.when->holds({config, kind_of(spec).model_for(spec, config), {}});
             });
    };
    if (std::ranges::count(applied.through_variables, name) > 0 ||
        std::ranges::any_of(rules.run_cmd.dimensions, passes)) {
      reaches_any = true;
    } else if (name != "dp_degree") {
      applied.unapplied.push_back(name);
    }
  }
  if (!reaches_any && !applied.unapplied.empty()) refuse(spec, applied.unapplied, rules);

  for (const std::string& path : rules.unnamed_files) {
    applied.warnings.push_back(fmt::format(
        "{}: run_cmd edits {}, which the command line never names, so those entries have no "
        "effect. Pass that file to the script, or set \"edit_in_place\": true",
        spec.path.string(), path));
  }
  for (const std::string& name : applied.unapplied) {
    applied.warnings.push_back(fmt::format(
        "{}: {} is searched but never reaches the script, so candidates that come out as the same "
        "command run once. Give it a run_cmd entry",
        spec.path.string(), name));
  }
  for (const std::string& cause : command.files().unreadable()) {
    applied.warnings.push_back(cause + ". Trials get that file as it is");
  }
  if (!command.hydra().unread.empty()) {
    applied.warnings.push_back(fmt::format(
        "partune could not read a part of the script's Hydra config ({}). If that part uploads or "
        "resumes, trials will do so too. Repeat such settings as overrides on the command line, "
        "where partune makes them harmless",
        join(command.hydra().unread, ", ")));
  }
  if (std::ranges::count(searched, "micro_batch_size") >
      std::ranges::count(applied.unapplied, "micro_batch_size")) {
    applied.batch = batch_passed(rules, applied.through_variables);
  }
  if (applied.batch == AppliedDimensions::Batch::kFixedAccumulation) {
    applied.warnings.push_back(
        fmt::format("{}: the micro batch is searched while the command fixes the accumulation "
                    "steps, so the global batch differs from trial to trial. Pass "
                    "gradient_accumulation_steps in run_cmd to keep it",
                    spec.path.string()));
  }
  warn_of_other_depth(spec, command, applied.warnings);
  return applied;
}

std::string variable_for(std::string_view name) {
  std::string variable = "PARTUNE_";
  for (const unsigned char letter : name)
    variable += std::isalnum(letter) ? std::toupper(letter) : '_';
  return variable;
}

}  // namespace partune::tuner
