#include "tuner/reproduce/verify.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/cluster/address.h"
#include "launcher/text.h"
#include "tuner/record/provenance.h"
#include "tuner/run/live_runner.h"
#include "tuner/text/builtin.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

// Success is announced once, and failure on every node.
void print_verdict(int exit_code, const std::string& words, bool saw_metric) {
  fmt::print(
      "{}\n",
      saw_metric || exit_code != 0
          ? printable(words)
          : "No worker of this node printed the metric; the verdict is with the node that did.");
}

class RecordedTrial : public JobSource {
 public:
  RecordedTrial(const Recipe& recipe, const launcher::LaunchOptions& options,
                const Confinement& confinement, std::filesystem::path views,
                std::function<storage::Launch(int)> install)
      : recipe_(recipe),
        allocation_(options, 1),
        confinement_(confinement),
        views_(std::move(views)),
        install_(std::move(install)) {}

  const Allocation& allocation() const override { return allocation_; }

  Hello introduction() const override {
    return {.host = launcher::host_name(),
            .must_match = {{"the trial to verify", recipe_.trial.config.summary()},
                           {"partune version", std::string(version())}}};
  }

  Assignment assign(std::int64_t trial_id, const search::Config& config, Slot slot) const override {
    return {.trial_id = trial_id, .identity = config.identity(), .slot = slot};
  }

  const search::Config& candidate_of(const Assignment& assignment) override {
    if (assignment.slot.share != 0) throw std::runtime_error("the leading node runs no --verify");
    return recipe_.trial.config;
  }

  NodeJob set_up(const Assignment& /*assignment*/, const search::Config& config, int node,
                 Role /*role*/) override {
    NodeJob job{.share = allocation_.share(),
                .metric = recorded_metric(recipe_.run),
                .echoes = recorded_echoes(recipe_.run, recipe_.trial),
                .on_cpu = recipe_.run.hardware.is_cpu,
                .has_probe = recipe_.run.metric_name == kProbeMetric,
                .workers_per_replica = workers_per_replica(config),
                .keeps_output = recipe_.run.settings.writing.keeps_trial_output,
                .confinement = confinement_,
                .views = views_};
    // The nodes of one run agree on nothing else that tells it from another run.
    const launcher::LaunchOptions& whole = allocation_.whole();
    job.view_name =
        allocation_.machines() == 1
            ? whole.pod_name
            : checksum(whole.cluster.master + whole.job_id + launcher::join(whole.cluster.ips));
    job.share.options.environment.emplace("PYTHONUNBUFFERED", "1");
    job.share.options.log_overwrite = true;  // a second try must not read the first's error
    for (int each = 0; each < std::max(1, job.share.options.simulate_nodes); ++each) {
      job.launches.push_back(install_(node + each));
    }
    job.site_folder =
        std::filesystem::path(job.share.options.log_dir) / job.launches.front().env[kTrialVariable];
    return job;
  }

  void dismissed(int exit_code, const std::string& reason, bool saw_metric) override {
    print_verdict(exit_code, reason, saw_metric);
  }

 private:
  const Recipe& recipe_;
  const Allocation allocation_;
  const Confinement& confinement_;
  const std::filesystem::path views_;
  const std::function<storage::Launch(int)> install_;
};

Verdict measure(const Recipe& recipe, TrialRunner& runner, int earlier_tries) {
  const TrialOrder order{recipe.trial.id + earlier_tries, recipe.trial.config, recipe.policy};
  storage::Trial unrecorded;
  runner.prepare(order, unrecorded);
  runner.start(order);
  std::vector<TrialEnd> ends;
  while (ends.empty()) ends = runner.events(1);
  return std::move(ends.front().verdict);
}

// In words, and as an exit code.
std::pair<std::string, int> compare_with_record(const Verdict& verdict, const Recipe& recipe,
                                                const std::string& log_dir, double tolerance) {
  const search::Result& result = verdict.result;
  if (result.outcome != search::Outcome::kOk || !result.score) {
    return std::pair(
        fmt::format(
            "Not verified: the outcome is {} ({}). The logs are in {}", to_string(result.outcome),
            verdict.evidence.line.empty() ? result.cause.name() : verdict.evidence.line, log_dir),
        1);
  }
  const double recorded = recipe.standing ? recipe.standing->score : *recipe.trial.result->score;
  const double change = search::margin_between({.score = *result.score}, {.score = recorded},
                                               recipe.run.goal.direction)
                            .lead;
  const bool is_within = change >= -tolerance;
  return std::pair(
      fmt::format("{}: {} {} against {} on record; {} is {} the tolerance of {:g}%",
                  is_within ? "Verified" : "Not verified",
                  format_score(*result.score, result.score_error), recipe.run.metric_name,
                  format_number(recorded), format_change(change),
                  change > tolerance ? "better than it was, by more than"
                  : is_within        ? "within"
                                     : "outside",
                  100 * tolerance),
      is_within ? 0 : 1);
}

}  // namespace

void check_verifiable(const Recipe& recipe) {
  if (recipe.standing || (recipe.trial.result && recipe.trial.result->score)) return;
  throw InputError(fmt::format(
      "--verify: trial {} has no score to hold a new one against; leave the flag out to run it",
      recipe.trial.id));
}

int verify(const Recipe& recipe, const launcher::LaunchOptions& options,
           const Confinement& confinement, const std::filesystem::path& views,
           const std::function<storage::Launch(int node)>& install, double tolerance) {
  RecordedTrial trial(recipe, options, confinement, views, install);
  return decide_or_follow(trial, {kUsualNodeWaitS}, [&](Machines& machines) {
    LiveRunner runner(trial, machines);
    Verdict verdict = measure(recipe, runner, 0);
    if (verdict.result.cause == search::Cause::kNeedsDownload) verdict = measure(recipe, runner, 1);
    const auto [words, exit_code] =
        compare_with_record(verdict, recipe, options.log_dir, tolerance);
    if (const std::optional<int> signal = runner.signal()) {
      machines.dismiss(128 + *signal, *runner.halt_reason());
      return 128 + *signal;
    }
    // Node 0 leads, and of several ranks that print a step, the lowest counts.
    const auto is_own = [&](const search::Sample& sample) {
      return trial.allocation().machines() == 1 ||
             sample.rank < trial.allocation().share().shape.devices_per_node;
    };
    print_verdict(exit_code, words,
                  verdict.samples.empty() || std::ranges::any_of(verdict.samples, is_own));
    machines.dismiss(exit_code, words);
    return exit_code;
  });
}

}  // namespace partune::tuner
