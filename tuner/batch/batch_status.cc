#include "tuner/batch/batch_status.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "storage/sweep_lock.h"
#include "tuner/batch/batch.h"
#include "tuner/report/gain.h"
#include "tuner/report/json_report.h"
#include "tuner/report/wording.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/outline.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using State = BatchSweepStatus::State;

std::string name_of(State state) {
  constexpr std::array kNames{"waiting",     "queued",    "running", "finished",
                              "interrupted", "cancelled", "failed",  "unknown"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::string first_line(const std::string& text) { return text.substr(0, text.find('\n')); }

// For a sweep that was started, and is neither running nor in the queue.
void read_ending(const BatchSweepFiles& files, const BatchIndex::Entry& entry,
                 BatchSweepStatus& status) {
  const std::optional<SweepStatus>& sweep = status.sweep;
  const bool has_run = sweep && sweep->report.run.id > entry.earlier_run;
  if (has_run && sweep->report.state == storage::kRunFinished && sweep->report.winner()) {
    status.state = State::kFinished;
  } else if (entry.is_cancelled) {
    status.state = State::kCancelled;
  } else if (has_run && sweep->report.state != storage::kRunFinished &&
             sweep->report.state != storage::kRunFailed) {
    status.state = State::kInterrupted;
    status.detail = sweep->report.run.ending.empty() ? sweep->report.state
                                                     : first_line(sweep->report.run.ending_reason);
  } else {
    status.state = State::kFailed;
    status.detail = fs::exists(files.log()) ? "see " + fs::proximate(files.log()).string()
                                            : "its job never started";
  }
}

std::string progress_of(const BatchSweepStatus& status) {
  if (status.state != State::kRunning || !status.detail.empty() || !status.sweep ||
      !status.sweep->seconds_left)
    return status.detail;
  return fmt::format("about {} left", format_duration(*status.sweep->seconds_left));
}

}  // namespace

BatchSweepStatus read_sweep_status(const fs::path& folder, const BatchIndex::Entry& entry,
                                   std::span<const QueuedJob> jobs) {
  const BatchSweepFiles files(folder, entry.name, entry.is_tune);
  BatchSweepStatus status{.name = entry.name};
  try {
    if (fs::exists(files.database())) status.sweep = read_status(files.database());
  } catch (const std::runtime_error& error) {
    status.detail = first_line(error.what());
  }
  const auto job = std::ranges::find(jobs, entry.name, &QueuedJob::sweep);
  const std::string note = job == jobs.end() ? "" : job->note;
  if (job != jobs.end() && job->is_active()) {
    status.job_id = job->id;
    status.state = job->state == QueuedJob::State::kPending ? State::kQueued : State::kRunning;
    if (!note.empty()) status.detail = note;
  } else if (storage::SweepLock::holder(files.database())) {
    status.state = State::kRunning;
  } else if (entry.is_started) {
    read_ending(files, entry, status);
    // A sweep that ran and failed has explained that in its log, better than its job can.
    const bool has_run = status.sweep && status.sweep->report.run.id > entry.earlier_run;
    const bool job_knows_more =
        status.state == State::kInterrupted || (status.state == State::kFailed && !has_run);
    if (job_knows_more && !note.empty())
      status.detail = fmt::format("{} ({})", note, status.detail);
  }
  return status;
}

BatchStatus read_batch_status(const fs::path& folder) {
  const bool is_driven = storage::SweepLock::holder(batch_lock(folder)).has_value();
  const BatchIndex index = read_index(folder);
  if (index.sweeps.empty()) {
    throw InputError(
        fmt::format("no batch has run in {}; name a sweep's database, or the file or folder of a "
                    "batch that `partune batch` has started",
                    folder.string()));
  }
  std::optional<std::vector<QueuedJob>> jobs;
  try {
    jobs = submitted_jobs(folder, index);
  } catch (const std::runtime_error& error) {
    warn(fmt::format("cannot tell which sweeps are queued: {}", error.what()));
  }
  BatchStatus status{folder};
  for (const BatchIndex::Entry& entry : index.sweeps) {
    BatchSweepStatus& sweep = status.sweeps.emplace_back(
        read_sweep_status(folder, entry, jobs.value_or(std::vector<QueuedJob>{})));
    const bool shows_no_run = sweep.state == State::kFailed &&
                              (!sweep.sweep || sweep.sweep->report.run.id <= entry.earlier_run);
    if (shows_no_run && !jobs) sweep = {entry.name, State::kUnknown};
    // The batch sets is_started just before the sweep can take its own lock.
    if (shows_no_run && is_driven && entry.name == index.current)
      sweep = {entry.name, State::kRunning};
  }
  return status;
}

std::string render_text(const BatchStatus& status) {
  Section states{
      .title =
          fmt::format("{}: {} of {} finished", fs::proximate(status.folder).string(),
                      std::ranges::count(status.sweeps, State::kFinished, &BatchSweepStatus::state),
                      count_of(std::ssize(status.sweeps), "sweep")),
      .columns = {
          {"Sweep"}, {"State"}, {"Job", true}, {"Trials", true}, {"Spent", true}, {"Note"}}};
  Section winners{.title = "Winners",
                  .columns = {{"Sweep"},
                              {"Hardware"},
                              {"Winner"},
                              {"Gain", true},
                              {"Score", true},
                              {"Metric"},
                              {"Cost", true},
                              {"Note"}}};
  for (const BatchSweepStatus& each : status.sweeps) {
    const std::optional<SweepStatus>& sweep = each.sweep;
    states.rows.push_back({each.name, name_of(each.state), each.job_id,
                           sweep ? std::to_string(sweep->finished_count) : "",
                           sweep ? format_duration(sweep->report.search_s) : "",
                           progress_of(each)});
    const search::Standing* best = sweep ? sweep->report.winner() : nullptr;
    if (best == nullptr) continue;
    const storage::Run& run = sweep->report.run;
    winners.rows.push_back({each.name, describe_hardware(run.hardware),
                            sweep->report.label(best->config), format_gain(sweep->report),
                            format_score(best->score, best->score_error), run.metric_name,
                            format_gpu_hours(sweep->report.gpu_hours, run.hardware),
                            each.state == State::kFinished ? "" : "best yet"});
  }
  return to_text({.sections = {states, winners}});
}

std::string render_json(const BatchStatus& status) {
  Json sweeps = Json::array();
  for (const BatchSweepStatus& each : status.sweeps) {
    sweeps.push_back({{"name", each.name},
                      {"state", name_of(each.state)},
                      {"detail", or_null(each.detail)},
                      {"job_id", or_null(each.job_id)},
                      {"status", each.sweep ? to_json(*each.sweep) : Json()}});
  }
  return dump_json(
      {{"format", kJsonFormat}, {"folder", status.folder.string()}, {"sweeps", sweeps}});
}

}  // namespace partune::tuner
