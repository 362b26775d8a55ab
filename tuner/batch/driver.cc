#include "tuner/batch/driver.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <functional>
#include <map>
#include <thread>

#include "launcher/deadline.h"
#include "launcher/environment.h"
#include "launcher/process/descriptor.h"
#include "launcher/process/spawn.h"
#include "storage/sweep_lock.h"
#include "tuner/batch/batch_status.h"
#include "tuner/batch/check.h"
#include "tuner/batch/script.h"
#include "tuner/record/withheld.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"
#include "tuner/text/own_folders.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;
using State = BatchSweepStatus::State;

constexpr double kFirstPollS = 0.5;
constexpr double kLongestPollS = 30;  // a cluster's controller serves many people

bool is_chosen(const BatchRequest& request, const std::string& name) {
  return request.only.empty() || std::ranges::count(request.only, name) > 0;
}

template <typename Sweeps>
void check_names(const BatchRequest& request, const Sweeps& sweeps) {
  std::vector<std::string> names;
  names.reserve(sweeps.size());
  for (const auto& sweep : sweeps) names.push_back(sweep.name);
  for (const std::string& name : request.only) {
    if (std::ranges::count(names, name) > 0) continue;
    throw InputError(fmt::format("--only {}: {} has no such sweep{}", name, request.file,
                                 suggestion(name, names)));
  }
}

Engine choose_engine(const BatchRequest& request, const Batch& batch) {
  if (request.simulate_nodes) return Engine::kSimulated;
  const launcher::Environment environment = launcher::current_environment();
  const auto has = [&](const char* tool) {
    return launcher::find_program(tool, launcher::lookup(environment, "PATH")).has_value();
  };
  if (!(batch.uses_slurm || batch.kubernetes) || request.local)
    return environment.contains("SLURM_JOB_ID") && has("srun") ? Engine::kSrun : Engine::kHere;
  if (batch.kubernetes) {
    if (request.dry_run || has("kubectl")) return Engine::kKubernetes;
    throw InputError(fmt::format(
        "{} has \"kubernetes\", but kubectl is not on PATH; install it, or pass --local",
        request.file));
  }
  if (!request.dry_run && !has("sbatch")) {
    throw InputError(fmt::format(
        "{} has \"slurm\", but sbatch is not on PATH; run it on a login node, or pass --local",
        request.file));
  }
  return Engine::kSbatch;
}

// What would make a finished sweep worth running again.
std::string definition_of(const BatchSweep& sweep) {
  std::string text =
      fmt::format("{}\n{}\n{}", sweep.tuner_json, sweep.nodes, shell_join(sweep.command));
  for (const auto& [name, values] : sweep.flags)
    text += fmt::format("\n--{} {}", name, shell_join(values));
  for (const auto& [name, value] : sweep.env)
    text += fmt::format("\n{}={}", name, shell_quote(value));
  return checksum(text);
}

// Of the variables that the batch file sets, and of the credentials in its command.
Mask mask_for_preview(const Batch& batch, const BatchSweep& sweep) {
  JobOrigin origin =
      plain_origin({.script = sweep.command.front(), .script_args = sweep.command}, batch.work_dir);
  origin.job.folder = batch.work_dir;
  launcher::overlay(origin.job.environment, sweep.env);
  return Withheld(origin, sweep.tuner_json).mask();
}

double next_pause_s(double pause_s) { return std::min(1.2 * pause_s, kLongestPollS); }

// Says once why a job is held up, if that lasts: a wrong image would otherwise mean a silent wait.
class DelayReporter {
 public:
  void report(std::span<const QueuedJob> jobs) {
    for (const QueuedJob& job : jobs) {
      if (!job.is_active() || job.note.empty()) continue;
      const std::string line = fmt::format("{}: {}", job.sweep, job.note);
      if (++sightings_[line] == kSightingsOfADelay) say(line);
    }
  }

 private:
  static constexpr int kSightingsOfADelay = 5;
  std::map<std::string, int> sightings_;
};

// The scheduler may be out of reach for a while, which is no reason to stop waiting.
void wait_for(const fs::path& folder, const BatchRequest& request, bool asks_scheduler) {
  const auto is_awaited = [&](const QueuedJob& job) {
    return job.is_active() && is_chosen(request, job.sweep);
  };
  DelayReporter delays;
  for (double pause_s = kFirstPollS;; pause_s = next_pause_s(pause_s)) {
    try {
      if (!storage::SweepLock::holder(batch_lock(folder))) {
        if (!asks_scheduler) return;
        std::vector<QueuedJob> jobs = submitted_jobs(folder, read_index(folder));
        std::erase_if(jobs, std::not_fn(is_awaited));
        if (jobs.empty()) return;
        delays.report(jobs);
      }
    } catch (const std::runtime_error& error) {
      warn(error.what());
    }
    std::this_thread::sleep_for(std::chrono::duration<double>(pause_s));
  }
}

// Unless the file says otherwise, the Jobs stay in the namespace and under the names that they had.
void keep_place(Batch& batch) {
  const std::optional<KubernetesPlace> earlier = read_index(batch.folder).kubernetes;
  if (!batch.kubernetes || !earlier) return;
  KubernetesPlace& place = *batch.kubernetes;
  place.storage = earlier->storage;
  if (place.name_space.empty() && place.context == earlier->context)
    place.name_space = earlier->name_space;
}

// The batch could no longer see or cancel jobs that it left behind.
void refuse_to_abandon_jobs(const Batch& batch, const BatchIndex& old) {
  std::vector<QueuedJob> jobs;
  try {
    jobs = submitted_jobs(batch.folder, old);
  } catch (const std::runtime_error& error) {
    warn(fmt::format(
        "cannot list this batch's earlier jobs, so check yourself that none is still running: {}",
        error.what()));
  }
  const auto active = std::ranges::find_if(jobs, &QueuedJob::is_active);
  if (active == jobs.end()) return;
  throw InputError(
      fmt::format("{} names another scheduler, context or namespace than that of its job {}; wait "
                  "for the batch, or stop it with --cancel",
                  batch.file.string(), active->id));
}

class Driver {
 public:
  Driver(const BatchRequest& request, const Batch& batch, Engine engine)
      : request_(request), batch_(batch), engine_(engine) {
    BatchIndex old = read_index(batch.folder);
    index_.is_in_slurm = old.is_in_slurm;
    index_.kubernetes = old.kubernetes;
    if (engine == Engine::kSbatch) scheduler_ = slurm_scheduler(batch.folder);
    if (engine == Engine::kKubernetes)
      scheduler_ = kubernetes_scheduler(batch.folder, *batch.kubernetes);
    if (scheduler_ && old.kubernetes != batch.kubernetes) {
      refuse_to_abandon_jobs(batch, old);
    } else {
      jobs_ = submitted_jobs(batch.folder, old);
    }
    for (const BatchSweep& sweep : batch.sweeps) {
      const BatchIndex::Entry* entry = old.find(sweep.name);
      index_.sweeps.push_back(entry ? *entry : BatchIndex::Entry{sweep.name});
      if (is_chosen(request, sweep.name) && is_due(sweep)) due_.push_back(&sweep);
    }
  }

  void show_scripts() {
    for (const BatchSweep* sweep : due_) {
      const std::string name = job_name(*sweep);
      jobs_.push_back({.name = name});
      const std::string text =
          fmt::format("# {}\n{}{}", files_of(*sweep).script().string(),
                      write_script(batch_, *sweep, {engine_, name, request_.allow_changes}),
                      scheduler_ ? scheduler_->preview(batch_, *sweep) : "");
      fmt::print("{}\n", printable(with_names(mask_for_preview(batch_, *sweep).hide(text))));
    }
    say(fmt::format("{} would be started; nothing was written",
                    count_of(std::ssize(due_), "sweep")));
  }

  // Returns the signal that stopped it, if one did.
  std::optional<int> start_all() {
    fs::remove(cancel_request(batch_.folder));
    if (scheduler_ && !due_.empty()) scheduler_->prepare(batch_, due_, index_);
    for (const BatchSweep* sweep : due_) reset(*sweep);
    write_index(batch_.folder, index_);
    launcher::SignalQueue signals;
    for (const BatchSweep* sweep : due_) {
      std::optional<int> signal = take_stop(signals);
      if (!signal) signal = await_turn(*sweep, signals);
      if (!signal) signal = start(*sweep, signals);
      if (signal) return signal;
    }
    return std::nullopt;
  }

 private:
  BatchSweepFiles files_of(const BatchSweep& sweep) const { return {batch_, sweep}; }

  std::optional<int> take_stop(launcher::SignalQueue& signals) const {
    if (const std::optional<int> signal = signals.take()) return signal;
    return fs::exists(cancel_request(batch_.folder)) ? std::optional(SIGTERM) : std::nullopt;
  }

  // Keeps to max_jobs where the scheduler cannot. Returns the signal that ended the wait.
  std::optional<int> await_turn(const BatchSweep& sweep, launcher::SignalQueue& signals) {
    const auto is_full = [&] {
      return std::ranges::count_if(jobs_, &QueuedJob::is_active) >= batch_.max_jobs;
    };
    if (!scheduler_ || scheduler_->holds_jobs_back() || !batch_.max_jobs || !is_full())
      return std::nullopt;
    index_.current.clear();  // or `status` would take a job that has failed for one being submitted
    write_index(batch_.folder, index_);
    say(fmt::format("{} waits for another job to end (max_jobs is {})", sweep.name,
                    *batch_.max_jobs));
    for (double pause_s = kFirstPollS; is_full(); pause_s = next_pause_s(pause_s)) {
      for (const launcher::Deadline next_look(pause_s); !next_look.passed();) {
        signals.wait({}, std::min(next_look.left_s(), kFirstPollS));
        if (const std::optional<int> signal = take_stop(signals)) return signal;
      }
      try {
        jobs_ = scheduler_->jobs();
        delays_.report(jobs_);
      } catch (const std::runtime_error& error) {
        warn(error.what());
      }
    }
    return std::nullopt;
  }

  bool is_due(const BatchSweep& sweep) {
    const BatchIndex::Entry& entry = *index_.find(sweep.name);
    const BatchSweepStatus status = read_sweep_status(batch_.folder, entry, jobs_);
    const bool is_wanted_anew = request_.fresh || entry.definition != definition_of(sweep);
    if (status.is_active() && is_wanted_anew)
      warn(
          fmt::format("{} is already queued or running, and keeps its old settings; cancel it to "
                      "start it again",
                      sweep.name));
    return !status.is_active() && (is_wanted_anew || status.state != State::kFinished);
  }

  // Under max_jobs, the least used of as many names.
  std::string job_name(const BatchSweep& sweep) const {
    if (!batch_.max_jobs) return sweep.name;
    std::vector<std::string> names(std::min<std::size_t>(*batch_.max_jobs, batch_.sweeps.size()));
    for (std::size_t lane = 0; lane < names.size(); ++lane)
      names[lane] =
          fmt::format("partune-{}-{}", checksum(batch_.folder.string()).substr(8), lane + 1);
    return std::ranges::min(names, {}, [&](const std::string& name) {
      return std::ranges::count(jobs_, name, &QueuedJob::name);
    });
  }

  // For all sweeps before any starts, so that none learns from one that is about to be archived.
  void reset(const BatchSweep& sweep) {
    const BatchSweepFiles files = files_of(sweep);
    if (request_.fresh && fs::exists(files.database())) {
      const storage::SweepLock lock(files.database());
      archive(files);
    }
    BatchIndex::Entry& entry =
        *index_.find(sweep.name) = {sweep.name, definition_of(sweep), sweep.is_tune};
    if (const auto status = read_sweep_status(batch_.folder, entry, {}).sweep)
      entry.earlier_run = status->report.run.id;
  }

  std::optional<int> start(const BatchSweep& sweep, launcher::SignalQueue& signals) {
    const BatchSweepFiles files = files_of(sweep);
    const std::string name = job_name(sweep);
    make_ignored_folder(files.folder);
    // These may hold the batch file's variables, and whatever the job prints.
    launcher::open_log(files.log(), false, launcher::Readers::kOwner);
    if (!sweep.is_tune) write_file_atomically(files.tuner_file(), sweep.tuner_json, kPrivateMode);
    write_file_atomically(files.script(),
                          write_script(batch_, sweep, {engine_, name, request_.allow_changes}),
                          kPrivateMode);
    index_.find(index_.current = sweep.name)->is_started = true;
    write_index(batch_.folder, index_);
    if (!scheduler_) {
      say(fmt::format("\nSweep {} of {}: {}", &sweep - batch_.sweeps.data() + 1,
                      batch_.sweeps.size(), sweep.name));
      return run_here(files, engine_, signals);
    }
    try {
      jobs_.push_back({.id = scheduler_->submit(batch_, sweep), .name = name});
      say(fmt::format("Submitted {} as job {}", sweep.name, jobs_.back().id));
    } catch (const std::runtime_error& error) {
      warn(fmt::format("{} was not submitted: {}", sweep.name, error.what()));
      launcher::write_all(launcher::open_log(files.log(), false).get(),
                          fmt::format("{}\n", error.what()));
    }
    return std::nullopt;
  }

  const BatchRequest& request_;
  const Batch& batch_;
  const Engine engine_;
  std::unique_ptr<Scheduler> scheduler_;  // null if the sweeps run here
  DelayReporter delays_;
  BatchIndex index_;
  std::vector<QueuedJob> jobs_;
  std::vector<const BatchSweep*> due_;
};

std::optional<int> start_under_lock(const BatchRequest& request, const Batch& batch,
                                    Engine engine) {
  if (const auto holder = storage::SweepLock::holder(batch_lock(batch.folder))) {
    throw InputError(
        fmt::format("{} is already running ({}); wait for it, or stop it with --cancel",
                    request.file, *holder));
  }
  make_ignored_folder(batch.folder);
  const storage::SweepLock lock(batch_lock(batch.folder));
  return Driver(request, batch, engine).start_all();
}

}  // namespace

int drive_batch(const BatchRequest& request) {
  Batch batch = load_batch(request.file, request.folder);
  keep_place(batch);
  check_names(request, batch.sweeps);
  const Engine engine = choose_engine(request, batch);
  check_sweeps(batch, engine);
  if (request.dry_run) {
    Driver(request, batch, engine).show_scripts();
    return 0;
  }
  const std::optional<int> signal = start_under_lock(request, batch, engine);
  if (request.wait && !signal) wait_for(batch.folder, request, submits_jobs(engine));

  const BatchStatus status = read_batch_status(batch.folder);
  if (std::ranges::any_of(status.sweeps, &BatchSweepStatus::is_active))
    say(fmt::format("Follow the batch with `partune status {}`",
                    shell_quote(fs::proximate(batch.folder).string())));
  say("");
  fmt::print("{}", render_text(status));
  if (signal) return 128 + *signal;
  const auto went_wrong = [&](const BatchSweepStatus& each) {
    return is_chosen(request, each.name) && !each.is_active() && each.state != State::kFinished;
  };
  return std::ranges::any_of(status.sweeps, went_wrong) ? 1 : 0;
}

void cancel_batch(const BatchRequest& request) {
  const fs::path folder = batch_folder(request.folder.empty() ? request.file : request.folder);
  const BatchStatus before = read_batch_status(folder);
  check_names(request, before.sweeps);
  if (storage::SweepLock::holder(batch_lock(folder))) {
    if (!request.only.empty())
      throw InputError(
          "this batch runs its sweeps one after another, so it can only be cancelled as a whole; "
          "leave out --only");
    write_file_atomically(cancel_request(folder), "");
    wait_for(folder, request, false);
  }
  {
    const storage::SweepLock lock(batch_lock(folder));
    BatchIndex index = read_index(folder);
    if (const std::unique_ptr<Scheduler> scheduler = last_scheduler(folder, index)) {
      std::vector<QueuedJob> jobs = scheduler->jobs();
      std::erase_if(jobs, [&](const QueuedJob& job) { return !is_chosen(request, job.sweep); });
      scheduler->cancel(jobs);
    }
    for (const BatchSweepStatus& sweep : before.sweeps) {
      BatchIndex::Entry* entry = index.find(sweep.name);
      if (entry && is_chosen(request, sweep.name) &&
          (sweep.is_active() || sweep.state == State::kWaiting))
        entry->is_started = entry->is_cancelled = true;
    }
    write_index(folder, index);
  }
  wait_for(folder, request, true);
  fmt::print("{}", render_text(read_batch_status(folder)));
}

}  // namespace partune::tuner
