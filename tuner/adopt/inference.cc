#include "tuner/adopt/inference.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>

#include "launcher/confine/job_sight.h"
#include "search/strategy/requirement.h"
#include "tuner/adopt/launcher_flags.h"
#include "tuner/adopt/variations.h"
#include "tuner/spec/model_config.h"
#include "tuner/spec/preset.h"
#include "tuner/text/display.h"
#include "tuner/text/duration.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/own_folders.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using search::Config;
using search::Value;

// Of the draft that a file came from, by which its edits can be told.
constexpr std::string_view kChecksumKey = "inferred";

// A model's config.json: at that path, in that folder, or in Hugging Face's cache under that name.
std::optional<fs::path> find_model_config(const std::string& name,
                                          const launcher::Environment& environment) {
  std::string cached = "models--" + name;
  if (const std::size_t slash = cached.find('/'); slash != std::string::npos)
    cached.replace(slash, 1, "--");
  std::vector<fs::path> places{fs::path(name) / "config.json"};
  if (name.ends_with(".json")) places.emplace_back(name);
  std::vector<fs::path> caches{hugging_face_home(environment) / "hub"};
  for (const char* variable : {"TRANSFORMERS_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE"}) {
    if (const auto folder = launcher::lookup(environment, variable))
      caches.emplace(caches.begin(), *folder);
  }
  for (const fs::path& cache : caches) {
    std::string revision;
    std::ifstream(cache / cached / "refs/main") >> revision;
    places.push_back(cache / cached / "snapshots" / revision / "config.json");
  }
  const auto found = std::ranges::find_if(
      places, [&](const fs::path& path) { return launcher::job_sees_file(path); });
  return found == places.end() ? std::nullopt : std::optional(*found);
}

// As keys of model_cfg; empty if no config.json is at hand.
Node read_named_model(const TuneRequest& request, const Framework& framework,
                      const Invocation& command, const JobCommand& job) {
  std::optional<fs::path> path;
  if (!request.model.empty()) path = find_model_config(request.model, job.environment);
  if (!request.model.empty() && !path) {
    throw InputError(fmt::format(
        "--model {}: there is no config.json there or in Hugging Face's cache. Give its path",
        request.model));
  }
  for (const Node& option : framework.part("model_from").children) {
    const std::optional<GivenSetting> given = path ? std::nullopt : command.find(option.text);
    if (given) path = find_model_config(given->value.text, job.environment);
  }
  if (!path) return Node::object();
  try {
    Node shape = read_model_config(*path);
    shape.erase("seq_length");  // the longest that the model takes, which few jobs use
    return shape;
  } catch (const InputError&) {
    if (!request.model.empty()) throw;
    return Node::object();  // no language model
  }
}

Config stated_settings(const TuneRequest& request) {
  Config stated;
  for (const auto& [name, value] : {std::pair{"global_batch_size", request.global_batch_size},
                                    {"seq_length", request.seq_length},
                                    {"planned_steps", request.planned_steps}}) {
    if (value) stated.set(name, *value);
  }
  for (const std::string& text : request.current) {
    const std::size_t equals = std::min(text.find('='), text.size());
    const search::Dimension* row = search::find_dimension(text.substr(0, equals));
    const auto number = row && equals < text.size()
                            ? search::encode(row->dim, typed_value(text.substr(equals + 1)))
                            : std::nullopt;
    if (!number)
      throw InputError(fmt::format(
          "--current {}: write a dimension and its value, such as micro_batch_size=4", text));
    stated.set(row->dim, *number);
  }
  return stated;
}

void add_model(const Config& settings, Node model, TunerDraft& draft) {
  for (const auto& [name, value] : settings.extras()) {
    const bool is_ours = name.starts_with('_') || name == "workers" || name == "on_cpu" ||
                         name == "lora" || name == "planned_steps";
    if (!is_ours && !search::is_null(value)) model.set(name, Node::from_value(value));
  }
  draft.root.set("model_cfg", std::move(model));
  if (search::is_truthy(settings.get("lora"))) draft.set("mode", "LoRA");
}

// The dimension keeps the user's value, and the command is not edited for it.
void leave_alone(const search::Dimension& row, const Config& settings, TunerDraft& draft) {
  if (row.dim == search::Dim::kDp) return;
  draft.root.erase(row.key);
  // Naming a pipeline's degree would ask for the model's layers.
  const bool is_no_pipeline = row.dim == search::Dim::kPp && settings[row.dim] == 1;
  if (settings.has(row.dim) && !is_no_pipeline) draft.set(row.key, settings.get(row.key));
  draft.section("run_cmd").set(row.key, {});
}

void add_dimensions(const TuneRequest& request, const Framework& framework,
                    const Invocation& command, const Config& settings, TunerDraft& draft) {
  const Node usual = usual_dimensions(framework.preset, draft.section("model_cfg"));
  for (const Node& dimension : usual.children) draft.root.set(dimension.key, dimension);
  for (const Node& dimension : framework.part("search").children)
    draft.root.set(dimension.key, dimension);
  for (const search::Dimension& row : search::dimensions()) {
    const bool is_searched = draft.root.find(row.key) || framework.preset.find(row.key);
    if (settings.has(row.dim))
      draft.section("baseline").set(row.key, Node::from_value(settings.get(row.key)));
    if (!is_searched && settings[row.dim] != settings.neutral(row.dim))
      draft.set(row.key, settings.get(row.key));
    if (request.vary_only) leave_alone(row, settings, draft);
  }
  for (const Node& rule : framework.part("keeps").children) {
    const Node* when = rule.find("when");
    const Node* names = rule.find("dimensions");
    if (request.vary_only || !when || !names ||
        !search::is_truthy(evaluate_formula(command, when->text, settings)))
      continue;
    for (const Node& name : names->children) {
      if (const search::Dimension* row = search::find_dimension(name.text))
        leave_alone(*row, settings, draft);
    }
    if (const Node* reason = rule.find("reason")) draft.notes.push_back(reason->text);
  }
}

void ask_for_what_is_missing(const Framework& framework, const Config& settings,
                             TunerDraft& draft) {
  Words flags;
  for (const search::Dimension& row : search::dimensions()) {
    if (row.standard && row.kind == search::DimKind::kCount &&
        framework.part("reads").find(row.key) && !settings.has(row.dim))
      flags.push_back(fmt::format("--current {}=N", row.key));
  }
  const Node& model = draft.section("model_cfg");
  if (!model.find("global_batch_size")) flags.emplace_back("--global_batch_size N");
  if (!model.find("num_layers") && draft.root.find("pp_degree")) {
    if (flags.empty() && settings[search::Dim::kPp] == 1) {
      draft.notes.emplace_back(
          "the model is not known, so no pipeline is tried and the search may need more trials. "
          "Pass --model CONFIG.json to describe it");
      return leave_alone(search::dimension(search::Dim::kPp), settings, draft);
    }
    flags.emplace_back("--model CONFIG.json");
  }
  if (!flags.empty()) {
    throw InputError(fmt::format(
        "the command was taken for {}, but does not show all that it runs with. Add {} "
        "before the --, or pass --framework none{}",
        framework.title(), join(flags, " "),
        model.find("global_batch_size") ? ""
                                        : ". The global batch is the micro batch times the "
                                          "accumulation steps times the data parallel workers"));
  }
  if (!model.find("hidden_size"))
    draft.notes.emplace_back(
        "the model is not known, so the search may need more trials. Pass --model CONFIG.json to "
        "describe it");
}

// Each rule has a formula `when` and a `reason`.
Words reasons_that_hold(const Node& rules, const Invocation& command, const Config& settings) {
  Words reasons;
  for (const Node& rule : rules.children) {
    const Node* when = rule.find("when");
    const Node* reason = rule.find("reason");
    if (when && reason && search::is_truthy(evaluate_formula(command, when->text, settings)))
      reasons.push_back(reason->text);
  }
  return reasons;
}

std::optional<std::int64_t> add_framework(const TuneRequest& request, const Framework& framework,
                                          const Invocation& command, const JobCommand& job,
                                          const launcher::JobShape& shape, TunerDraft& draft) {
  // The framework's defaults would pass for the user's settings.
  if (!command.files().unreadable().empty() && !request.global_batch_size) {
    throw InputError(fmt::format(
        "{}. partune needs that file to learn the command's batch and layout. Correct the file, or "
        "state them with --global_batch_size N and --current NAME=VALUE",
        *command.files().unreadable().begin()));
  }
  draft.title = framework.title();
  draft.set("framework", framework.name);
  Node model = read_named_model(request, framework, command, job);
  Config of_model;
  for (const Node& size : model.children) {
    if (size.kind == Node::Kind::kNumber) of_model.set(size.key, typed_value(size.text));
  }
  const Config settings =
      read_settings(framework, command, shape, stated_settings(request), of_model);
  const Words refusals = reasons_that_hold(framework.part("refuses"), command, settings);
  if (!refusals.empty()) throw InputError(refusals.front());
  for (const std::string& note : reasons_that_hold(framework.part("notes"), command, settings))
    draft.notes.push_back(note);
  add_model(settings, std::move(model), draft);
  draft.section("baseline");
  add_dimensions(request, framework, command, settings, draft);
  ask_for_what_is_missing(framework, settings, draft);
  const std::optional<double> steps = parse_number(search::to_text(settings.get("planned_steps")));
  return steps >= 1 && steps < 1e15 ? std::optional<std::int64_t>(*steps) : std::nullopt;
}

void take_as_unknown(const TuneRequest& request, const JobCommand& job, TunerDraft& draft) {
  draft.section("baseline");
  draft.title = fs::path(job.script).filename();
  if (request.global_batch_size || request.seq_length) {
    draft.warnings.push_back(
        fmt::format("--global_batch_size and --seq_length have no effect, since {} is of no "
                    "framework that partune knows",
                    draft.title));
  }
}

void add_metric(const TuneRequest& request, const std::optional<Framework>& framework,
                const Invocation& command, TunerDraft& draft) {
  std::optional<search::Direction> direction = direction_by_name(request.metric);
  if (!request.direction.empty())
    direction = request.direction.starts_with("max") ? search::Direction::kMaximize
                                                     : search::Direction::kMinimize;
  if (!request.metric.empty()) {
    if (!direction) {
      throw InputError(
          fmt::format("--metric {}: its name does not tell whether more is better. Add --direction "
                      "maximize or --direction minimize",
                      request.metric));
    }
    Node& metric = draft.section("metric_cfg");
    metric.set("name", Node::from_value(request.metric));
    metric.set(
        "OptimizationDirection",
        Node::from_value(direction == search::Direction::kMaximize ? "Maximize" : "Minimize"));
  }
  if (!request.step.empty()) {
    draft.section("metric_cfg").set("step", Node::from_value(request.step));
  } else if (!framework && (request.metric.empty() || counts_steps(request.metric, *direction))) {
    const bool is_counted = request.probe_may_see && request.metric.empty();
    const std::size_t note_count = draft.notes.size();
    try {
      settle_work_of_step(command, draft);
    } catch (const InputError& doubt) {
      if (!is_counted) throw;
      draft.set("needs_probe", doubt.what());
    }
    if (is_counted) draft.notes.resize(note_count);
  }
  for (const std::string& text : request.requirements) {
    if (!search::Requirement::parse(text))
      throw InputError(
          fmt::format("--require {}: write a logged figure's name, <, <=, > or >=, and a number, "
                      "in quotes: --require 'p99_ms <= 300'",
                      text));
  }
  if (!request.requirements.empty())
    draft.root.set("require", list_of({request.requirements.begin(), request.requirements.end()}));
}

std::optional<Framework> framework_for(const TuneRequest& request, const Invocation& command,
                                       const launcher::JobShape& shape) {
  if (request.framework == "none") return std::nullopt;
  if (request.framework.empty()) {
    std::optional<Framework> found = recognise_framework(command);
    const std::string formula = found ? found->part("steps_aside").text : "";
    const bool steps_aside =
        !formula.empty() && !request.global_batch_size &&
        search::is_truthy(evaluate_formula(
            command, formula, read_settings(*found, command, shape, stated_settings(request))));
    return steps_aside ? std::nullopt : found;
  }
  try {
    return Framework{request.framework, load_preset(request.framework, "")};
  } catch (const InputError& error) {
    throw InputError(fmt::format("--framework: {}", error.what()));
  }
}

std::string checksum_of(Node root) {
  root.erase(kChecksumKey);
  return checksum(to_compact_json(root));
}

void add_limits(const TuneRequest& request, TunerDraft& draft) {
  if (request.task_limit) draft.set("task_limit", *request.task_limit);
  if (!request.max_search_time.empty()) {
    const std::optional<double> seconds = parse_duration_s(request.max_search_time);
    if (!seconds)
      throw InputError(fmt::format("--max_search_time must be {}, not \"{}\"", kDurationHint,
                                   request.max_search_time));
    draft.set("max_search_time", *seconds);
  }
  for (const auto& [key, value] :
       {std::pair{"max_gpu_hours", request.max_gpu_hours}, {"price", request.gpu_hour_price}}) {
    if (value && *value <= 0)
      throw InputError(fmt::format("--{} must be above 0, not {:g}", key, *value));
    if (value) draft.set(key, *value);
  }
  // Whoever sets a limit, or lists all that is to be tried, has said what the search is worth.
  const bool is_bounded = request.task_limit || !request.max_search_time.empty() ||
                          request.max_gpu_hours || draft.root.find("find_knobs") == nullptr;
  if (request.planned_runs < 1 && request.planned_runs)
    throw InputError(fmt::format("--runs must be 1 or more, not {}", *request.planned_runs));
  if (request.planned_runs) {
    draft.section("search_algo").set("planned_runs", Node::from_value(*request.planned_runs));
  } else if (is_bounded) {
    draft.section("search_algo").set("must_pay_off", Node::from_value(false));
  }
}

}  // namespace

TunerDraft infer_tuner_file(const TuneRequest& request, const JobCommand& job,
                            const Invocation& command, const launcher::JobShape& shape) {
  const std::optional<Framework> framework = framework_for(request, command, shape);
  TunerDraft draft;
  std::optional<std::int64_t> planned_steps = request.planned_steps;
  if (framework) {
    planned_steps = add_framework(request, *framework, command, job, shape, draft);
  } else {
    take_as_unknown(request, job, draft);
  }
  // For a job that no preset knows, --vary says all that is wanted.
  const bool varies = !request.vary.empty() || !request.vary_env.empty();
  if (!request.vary_only && (framework || !varies)) draft.set("find_knobs", true);
  if (!framework && !varies && request.vary_only && !request.searches_nothing)
    throw InputError("--vary_only needs --vary NAME=A,B or --vary_env NAME=A,B to say what to try");
  add_variations(request, job, command, framework, draft);
  add_metric(request, framework, command, draft);
  if (planned_steps)
    draft.section("search_algo").set("planned_steps", Node::from_value(*planned_steps));
  add_limits(request, draft);
  if (!request.allowed.empty())
    draft.root.set("allow", list_of({request.allowed.begin(), request.allowed.end()}));
  draft.set("output_in_trial_folder", true);
  draft.set("run_best", false);
  return draft;
}

InferredFile::InferredFile(const TunerDraft& draft, fs::path path, bool fresh)
    : path_(std::move(path)) {
  const std::string inferred = checksum_of(draft.root);
  Node root = draft.root;
  root.set(kChecksumKey, Node::from_value(inferred));
  text_ = write_document(root, Syntax::kJson);
  if (!is_readable_file(path_)) return;
  Document saved;
  try {
    saved = load_document(path_);
  } catch (const InputError&) {
    if (!fresh) throw;
  }
  const Node* origin = saved.root.find(kChecksumKey);
  const bool has_edits = origin == nullptr || origin->text != checksum_of(saved.root);
  is_saved_ = origin != nullptr && origin->text == inferred;
  is_edited_ = is_saved_ && has_edits;
  replaces_edits_ = !is_saved_ && has_edits;
  if (is_saved_) text_ = saved.text;
  if (replaces_edits_ && !fresh) {
    throw InputError(
        fmt::format("{} has your edits, but was written for another command or other flags. Pass "
                    "--fresh to put it aside, or choose another --sweep_dir",
                    path_.string()));
  }
}

Document InferredFile::document() const { return parse_document(text_, Syntax::kJson, path_); }

void InferredFile::save() const {
  if (is_saved_) return;
  if (replaces_edits_) {
    const std::string edited = read_file(path_);
    const fs::path kept =
        path_.parent_path() / fmt::format("tune.edited-{}.json", checksum(edited));
    write_file_atomically(kept, edited, mode_of(path_));
    say("Your edited tuner file is now " + kept.string());
  }
  make_ignored_folder(path_.parent_path());
  write_file_atomically(path_, text_);
}

}  // namespace partune::tuner
