#include "tuner/record/score_scale.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tuner/plan/sweep_kind.h"
#include "tuner/spec/metric.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Direction;
using storage::Trial;

// A name such as "ips" may mean either. A step is the same work for every GPU, so a figure for one
// GPU amounts to the same in a step of the smallest trial and of the largest.
bool behaves_as_per_gpu(const std::vector<Trial>& trials, Direction direction) {
  constexpr double kAgreement = 0.2;
  std::vector<const Trial*> timed;
  for (const Trial& trial : trials) {
    const bool has_both = trial.result && trial.result->score > 0 && trial.result->step_s > 0;
    if (trial.counts() && has_both) timed.push_back(&trial);
  }
  if (timed.empty()) return false;
  const auto gpus = [](const Trial* trial) { return trial->config.gpu_count(); };
  const auto work_a_step = [&](const Trial* trial) {
    const double score = *trial->result->score;
    return *trial->result->step_s * (direction == Direction::kMaximize ? score : 1 / score);
  };
  const auto [smallest, largest] = std::ranges::minmax(timed, {}, gpus);
  return gpus(largest) > gpus(smallest) &&
         std::abs(work_a_step(largest) / work_a_step(smallest) - 1) < kAgreement;
}

double samples_of_micro_batch(const Trial& trial) {
  return trial.config.data_parallel_size() * trial.config[search::Dim::kMicroBatch];
}

const std::string& step_unit(const storage::Run& run) { return run.settings.measuring.step_unit; }

// By Lightning's bar, or by an epoch that has half as many steps at twice the micro batch.
bool logs_count_micro_batches(const std::vector<Trial>& trials) {
  constexpr std::size_t kTrialsToTell = 32;
  const Trial* counted = nullptr;
  for (const Trial& trial : std::span(trials).first(std::min(trials.size(), kTrialsToTell))) {
    if (!trial.result) continue;
    if (trial.result->counts_micro_batches) return true;
    if (trial.result->total_steps < 4) continue;
    if (counted == nullptr) counted = &trial;
    const double ratio = samples_of_micro_batch(trial) / samples_of_micro_batch(*counted);
    const double fewer =
        static_cast<double>(counted->result->total_steps) / trial.result->total_steps;
    if (ratio != 1 && std::abs(std::log(fewer / ratio)) < std::abs(std::log(ratio)) / 4)
      return true;
  }
  return false;
}

// The value of the custom dimension that says how much work a step is, if there is one.
std::optional<double> varied_load(const storage::Run& run, const Trial& trial) {
  return parse_number(search::to_text(trial.config.get(step_unit(run))));
}

// 0 unless the probe counted them.
double tokens_per_sample(const Trial& trial) {
  if (!trial.result || !trial.result->training.probed) return 0;
  const search::Probed& probed = *trial.result->training.probed;
  return probed.tokens_per_step / probed.samples_per_step;
}

void scale(std::optional<double>& figure, double factor) {
  if (figure) *figure *= factor;
}

}  // namespace

ScoreScale::ScoreScale(const storage::Run& run, const std::vector<Trial>& trials)
    : run_(run),
      trials_(trials),
      sizes_vary_(kind_of(run).between_trials() == SweepKind::Difference::kBatchAndSize) {
  if (trials.empty()) return;
  if (run.metric_name == kProbeMetric) {
    const auto first = std::ranges::find_if(trials, tokens_per_sample);
    if (first != trials.end()) reference_tokens_ = tokens_per_sample(*first);
    return;
  }
  const MetricName name(run.metric_name);
  const std::optional<double> first_load = varied_load(run, trials.front());
  counts_micro_batches_ = step_unit(run) == kMicroBatch ||
                          (step_unit(run) != kGlobalBatch && trials.front().config.has_layout() &&
                           !first_load && logs_count_micro_batches(trials));
  if (counts_steps(run.metric_name, run.goal.direction)) {
    basis_ = Basis::kBatch;
    reference_load_ = first_load.value_or(is_fixed() && run.model.global_batch_size > 0
                                              ? run.model.global_batch_size
                                              : load(trials.back()));
  } else if (sizes_vary_ && name.is_speed() && !name.is_per_gpu() && !name.has({"mfu"}) &&
             !behaves_as_per_gpu(trials, run.goal.direction)) {
    basis_ = Basis::kGpus;
  }
}

// The samples of a step, for each GPU where their number varies. Zero if it is not on record.
double ScoreScale::load(const Trial& trial) const {
  if (const auto varied = varied_load(run_, trial)) {
    // A batch may be larger than the data, which an epoch's count of steps then shows.
    const auto steps = [](const Trial& each) { return each.result ? each.result->total_steps : 0; };
    const Trial& first = trials_.front();
    if (steps(trial) <= 0 || steps(trial) >= steps(first)) return *varied;
    return std::min(*varied,
                    varied_load(run_, first).value_or(HUGE_VAL) * steps(first) / steps(trial));
  }
  return (counts_micro_batches_ ? samples_of_micro_batch(trial) : trial.global_batch_size) /
         (sizes_vary_ ? trial.config.gpu_count() : 1);
}

ScoreScale::StepWork ScoreScale::step_work() const {
  const bool is_varied = !trials_.empty() && varied_load(run_, trials_.front());
  return {is_varied ? step_unit(run_) : "", reference_load_};
}

double worth_in_samples(double tokens, double reference_tokens) {
  // Packing makes samples longer. A smaller change is the chance of which samples were drawn.
  constexpr double kOtherLength = 0.25;
  const double ratio = tokens > 0 && reference_tokens > 0 ? tokens / reference_tokens : 1;
  return std::abs(std::log(ratio)) > kOtherLength ? ratio : 1;
}

double ScoreScale::factor(const Trial& trial) const {
  if (reference_tokens_ > 0) return worth_in_samples(tokens_per_sample(trial), reference_tokens_);
  double of_rate = 1;
  if (basis_ == Basis::kGpus) of_rate = 1.0 / trial.config.gpu_count();
  if (reference_load_ > 0 && load(trial) > 0) of_rate = load(trial) / reference_load_;
  return run_.goal.direction == Direction::kMaximize ? of_rate : 1 / of_rate;
}

search::Result ScoreScale::comparable(const Trial& trial) const {
  search::Result result = *trial.result;
  scale(result.score, factor(trial));
  scale(result.score_error, factor(trial));
  if (result.host_load.delay_share > 0 && !MetricName(run_.metric_name).is_speed())
    result.host_load = {};
  if (!is_fixed() || varied_load(run_, trial))
    result.loss.clear();  // at another batch it falls at another pace
  search::Training& training = result.training;
  if (varied_load(run_, trial) || counts_micro_batches_)
    training.logged_norm = training.logged_learning_rate = {};
  if (varied_load(run_, trial) && !training.probed) training.planned_steps = 0;
  if (!counts_micro_batches_) return result;

  // Losses compare after as many samples, and training is planned in steps of the global batch.
  const std::int64_t micro_steps =
      std::max<std::int64_t>(1, trial.config.accumulation_steps(trial.global_batch_size));
  std::erase_if(result.loss,
                [&](const search::CurvePoint& point) { return point.step % micro_steps != 0; });
  for (search::CurvePoint& point : result.loss) point.step /= micro_steps;
  if (!training.probed) training.planned_steps /= micro_steps;
  scale(result.memory_growth_mib_per_step, micro_steps);
  scale(result.step_s, micro_steps);
  return result;
}

search::History ScoreScale::history() const {
  search::History history = storage::history_of(trials_);
  for (search::Observation& seen : history) {
    if (seen.result) seen.result = comparable(find_trial(trials_, seen.trial_id));
  }
  return history;
}

bool ScoreScale::is_fixed() const {
  return kind_of(run_).between_trials() == SweepKind::Difference::kNone;
}

search::Ranking ScoreScale::rank(const search::History& history, const search::Goal& goal) const {
  if (!sizes_vary_) return search::rank_candidates(history, goal);
  search::History replicas = history;
  std::erase_if(replicas, [&](const search::Observation& seen) {
    return !kind_of(run_).competes(seen.config);
  });
  return search::rank_candidates(replicas, goal);
}

search::Ranking ScoreScale::as_measured(search::Ranking ranking) const {
  for (search::Standing& standing : ranking.standings) {
    const double by = factor(find_trial(trials_, standing.typical_trial_id));
    standing.score /= by;
    scale(standing.score_error, 1 / by);
  }
  return ranking;
}

std::optional<std::string> ScoreScale::note() const {
  const auto is_scaled = [&](const Trial& trial) {
    return trial.counts() && trial.result && trial.result->score && factor(trial) != 1;
  };
  if (std::ranges::none_of(trials_, is_scaled)) return std::nullopt;
  if (reference_tokens_ > 0) {
    return fmt::format(
        "the trials' samples differ in length, so they are ranked by tokens, in samples of {:.0f}",
        reference_tokens_);
  }
  if (basis_ == Basis::kGpus) {
    return fmt::format("the trials differ in size, so they are ranked by {} for one GPU",
                       run_.metric_name);
  }
  if (counts_micro_batches_) {
    return fmt::format(
        "{} counts micro batches, so it is scaled to steps of {:.10g} samples; metric_cfg.step: "
        "\"global_batch\" turns that off",
        run_.metric_name, reference_load_);
  }
  return fmt::format(
      "the trials differ in batch, so they are ranked by {} scaled to a batch of {:.10g}{}",
      run_.metric_name, reference_load_, sizes_vary_ ? " for each GPU" : "");
}

std::optional<UnlikeWork> find_unlike_work(const storage::Run& run,
                                           const std::vector<Trial>& trials) {
  constexpr double kLeastRiseADoubling = 1.25;
  const ScoreScale scale(run, trials);
  if (step_unit(run) != kUnknownStepUnit || scale.counts_micro_batches() || !scale.is_fixed() ||
      !counts_steps(run.metric_name, run.goal.direction) ||
      direction_by_name(run.metric_name) != run.goal.direction) {
    return std::nullopt;
  }
  const search::Ranking ranking = scale.rank(scale.history(), run.goal);
  if (ranking.standings.empty()) return std::nullopt;

  // At one global batch, a larger micro batch is seldom much slower, and never always so. Without
  // accumulation it is never faster.
  std::map<std::string, std::map<int, double>> siblings;
  for (const search::Standing& each : ranking.standings) {
    siblings[each.config.family()][each.config[search::Dim::kMicroBatch]] =
        run.goal.direction == Direction::kMinimize ? each.score : 1 / each.score;
  }
  int pairs = 0;
  int rises = 0;
  for (const auto& [layout, times] : siblings) {
    for (auto larger = std::next(times.begin()); larger != times.end(); ++larger) {
      const auto& [size, time] = *std::prev(larger);
      if (larger->second < time) return std::nullopt;
      ++pairs;
      rises += larger->second / time >=
               std::pow(kLeastRiseADoubling, std::log2(1.0 * larger->first / size));
    }
  }
  storage::Run otherwise = run;
  otherwise.settings.measuring.step_unit = kMicroBatch;
  const ScoreScale other_scale(otherwise, trials);
  const search::Config other =
      other_scale.rank(other_scale.history(), run.goal).standings.front().config;
  if (other == ranking.standings.front().config) return std::nullopt;
  return UnlikeWork{
      fmt::format("the micro batch reaches the script, but neither the accumulation steps nor the "
                  "global batch do, so a step may be more work in one trial than in another. "
                  "If so, {} is the fastest, and not {}. Pass gradient_accumulation_steps in "
                  "run_cmd, or set metric_cfg.step to \"micro_batch\" if the script does not "
                  "accumulate, or to \"global_batch\" if it keeps its batch by itself",
                  other.summary(), ranking.standings.front().config.summary()),
      pairs > 0 && rises == pairs};
}

}  // namespace partune::tuner
