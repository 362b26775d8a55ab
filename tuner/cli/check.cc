// partune check: whether today's command is slower than it was.
#include "tuner/report/check.h"

#include <fmt/core.h>

#include <cstdio>

#include "tuner/cli/run_sweep.h"
#include "tuner/cli/tune.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

constexpr char kCheckStem[] = "check";

// The keys of a tuner file that decide what a trial measures, and for how long. A record may be
// someone else's, so it gets no say in what runs or where it writes.
constexpr std::string_view kMeasuringKeys[] = {
    "metric_cfg", "probe",     "max_time_per_task", "warmup_time",    "hang_detection",
    "early_stop", "min_steps", "long_trial_steps",  "long_trial_time"};

Node tuner_file_of(const NamedReport& sweep) {
  const std::string& json = sweep.report.run.spec_json;
  return json.empty() ? Node::object() : parse_document(json, Syntax::kJson, sweep.name).root;
}

// The settings that `tune` varied are named again, so that today's values of them are read.
void describe_job_as_before(const Node& earlier, TuneRequest& request) {
  const Node* framework = earlier.find("framework");
  if (request.framework.empty()) request.framework = framework ? framework->text : "none";
  request.vary_only = request.searches_nothing = true;
  request.step = kGlobalBatch;  // asks no question; the earlier metric_cfg replaces it
  const Node* varied = earlier.find("custom_search_dim");
  const Node* rules = earlier.find("run_cmd");
  if (!earlier.find("inferred") || !varied || !rules) return;
  for (const Node& setting : varied->children) {
    const Node* rule = rules->find(setting.key);
    if (rule == nullptr || setting.children.empty()) continue;
    (rule->find("env") ? request.vary_env : request.vary)
        .push_back(setting.key + "=" + setting.children.front().text);
  }
}

void measure_as_before(const Node& earlier, const storage::Run& run, TunerDraft& draft) {
  for (const std::string_view key : kMeasuringKeys) {
    draft.root.erase(key);
    if (const Node* value = earlier.find(key)) draft.root.set(key, *value);
  }
  if (run.spec_json.empty()) {  // an imported history
    const bool maximizes = run.goal.direction == search::Direction::kMaximize;
    Node& metric = draft.section("metric_cfg");
    metric.set("name", Node::from_value(run.metric_name));
    metric.set("OptimizationDirection", Node::from_value(maximizes ? "Maximize" : "Minimize"));
  }
  if (run.metric_name != kProbeMetric && !find_key(draft.root, "metric_cfg.name"))
    draft.set("probe", false);
  if (draft.section("baseline").children.empty()) {  // a sweep needs one dimension
    draft.section("custom_search_dim").set("command", list_of({"unchanged"}));
    draft.section("baseline").set("command", Node::from_value("unchanged"));
  }
  draft.notes.clear();  // they are about the search
}

void refuse_to_replace(const std::string& baseline, const std::string& sweep_dir) {
  const SweepFiles own{sweep_dir, kCheckStem};
  for (const auto& path : {own.database(), own.folder / (own.stem + ".json")}) {
    std::error_code absent;
    if (!std::filesystem::equivalent(baseline, path, absent)) continue;
    throw InputError(
        fmt::format("this check would replace its baseline, {0}. Keep a report elsewhere, as with "
                    "`partune report {1} -o baseline.json`, or choose another --sweep_dir",
                    baseline, shell_quote(own.database().string())));
  }
}

int run_trials(Sweep& sweep, const Check& check) {
  check.require_metric(sweep.spec().metric.name);
  return run_own_settings(
      sweep, [&](const Report& today) { return check.needs_another_trial(today); },
      [&](const Report& today) {
        const CheckResult result = check.judge(today);
        say("");
        std::fputs(to_text(result.outline).c_str(), stdout);
        std::fflush(stdout);
        return std::pair(result.has_passed ? 0 : 1, result.outline.sections.front().title);
      });
}

}  // namespace

int run_check(Arguments args) {
  const auto [words, command] =
      split_at_dashes(args, "partune check baseline.json -- bash train.sh");
  TuneFlags flags{.sweep = {.fresh = true, .keep_going = true}, .sweep_dir = "partune-check"};
  TuneRequest& request = flags.request;
  std::string baseline;
  std::string against = "baseline";
  std::optional<double> threshold_pct;
  CommandLine line(
      "check",
      "Measures the command after -- as it is, in two or three short trials.\nExits 1 if it fails, "
      "or is slower than in an earlier sweep beyond the noise and a threshold.",
      "  partune check partune-sweep/tune.db -- bash train.sh\n"
      "  partune check baseline.json --against winner --threshold 10 -- bash train.sh\n");
  line.positional("BASELINE", baseline, "the database or JSON report of a sweep or of a check");
  line.option("--threshold", threshold_pct,
              fmt::format("by how many percent it may be slower (default {:g})",
                          100 * Check::kUsualThreshold));
  line.choice("--against", against, {"baseline", "winner"},
              "that sweep's run of your own settings (the default), or its winner");
  line.option("--sweep_dir", flags.sweep_dir,
              "the folder for check.db and the trials (default \"partune-check\")");
  const std::string as_for_tune = "as for `partune tune`";
  line.option("--framework", request.framework, "the preset, if it is not that sweep's");
  line.option("--model", request.model, as_for_tune);
  line.option("--global_batch_size", request.global_batch_size, as_for_tune);
  line.option("--seq_length", request.seq_length, as_for_tune);
  line.option("--current", request.current, as_for_tune);
  line.option("--job", flags.job_script, as_for_tune);
  line.flag("--as_is", flags.as_is, as_for_tune);
  add_confinement_flags(line, flags.sweep.confinement);
  line.end_usage_with("-- COMMAND...");
  if (!line.parse(words)) return 0;
  if (threshold_pct && !(*threshold_pct >= 0 && *threshold_pct < 100)) {
    throw InputError(fmt::format("--threshold {}: give a percentage of 0 or more, and below 100",
                                 *threshold_pct));
  }
  refuse_to_replace(baseline, flags.sweep_dir);
  std::vector<NamedReport> sweeps = load_reports({baseline});
  if (sweeps.size() != 1)
    throw InputError(fmt::format("{} holds {}; name the database of one", baseline,
                                 count_of(std::ssize(sweeps), "sweep")));

  const NamedReport& earlier = sweeps.front();
  const Check check(earlier, against == "winner",
                    threshold_pct ? *threshold_pct / 100 : Check::kUsualThreshold);
  const Node keys = tuner_file_of(earlier);
  describe_job_as_before(keys, request);
  flags.sweep.searches_nothing = true;
  return adopt_and_run(
      flags, command,
      {kCheckStem, [&](TunerDraft& draft) { measure_as_before(keys, earlier.report.run, draft); },
       [&](Sweep& sweep) { return run_trials(sweep, check); }});
}

}  // namespace partune::tuner
