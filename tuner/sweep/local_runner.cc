#include "tuner/sweep/local_runner.h"

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "tuner/sweep/provenance.h"
#include "tuner/sweep/running_trial.h"

namespace partune::tuner {
namespace {

// Logs are polled, since inotify misses writes on network file systems.
constexpr double kLogPollS = 0.02;

}  // namespace

LocalRunner::LocalRunner(const JobSetup& setup, ArgumentWriter& arguments)
    : setup_(setup), arguments_(arguments) {}

LocalRunner::~LocalRunner() = default;

PreparedTrial LocalRunner::prepare(const TrialOrder& order) {
  trial_id_ = order.id;
  trial_name_ = setup_.fresh_trial_name(order.id, order.config);
  launches_ = setup_.launches(order.config, trial_name_, RunSite::Stage::kTrial);

  PreparedTrial prepared{
      {trial_name_, host_name(), fmt::format("{}", fmt::join(setup_.shape.device_labels, ","))},
      setup_.launches(order.config, trial_name_, RunSite::Stage::kFinal)};
  prepared.launches.insert(prepared.launches.begin(), launches_.begin(), launches_.end());
  return prepared;
}

void LocalRunner::start(const TrialOrder& order) {
  const launcher::LaunchOptions options =
      setup_.options_for(setup_.folder / trial_name_, fmt::format("auto_tuner_{}", order.id));
  const bool has_gpus = setup_.shape.device_kind == "gpu";
  trial_ = std::make_unique<RunningTrial>(
      launcher::local_workers(options, arguments_.install(launches_)), options,
      has_gpus ? setup_.shape.device_labels : std::vector<std::string>{}, setup_.spec.metric,
      order.policy);
}

std::vector<TrialEnd> LocalRunner::events(double timeout_s) {
  const double deadline_s = now_s() + timeout_s;
  while (trial_) {
    // Before the exits, since a scheduler signals the workers at the same moment as us.
    take_signals();
    const bool has_backlog = trial_->advance();
    if (trial_->finished()) {
      const auto ended = std::move(trial_);
      return {{trial_id_, ended->verdict()}};
    }
    if (now_s() >= deadline_s) break;
    if (!has_backlog) signals_.wait(std::array{trial_->event_fd()}, kLogPollS);
  }
  return {};
}

void LocalRunner::stop() {
  if (trial_) trial_->interrupt();
}

void LocalRunner::take_signals() {
  while (const std::optional<int> taken = signals_.take()) {
    stop();
    if (signal_ && trial_) trial_->kill();
    signal_ = signal_.value_or(*taken);
  }
}

std::optional<std::string> LocalRunner::halt_reason() {
  take_signals();
  if (!signal_) return std::nullopt;
  return fmt::format("received signal {} ({})", *signal_, strsignal(*signal_));
}

double LocalRunner::now_s() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace partune::tuner
