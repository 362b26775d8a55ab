#include "tuner/sweep/sweep.h"

#include <fmt/core.h>

#include <algorithm>

#include "launcher/process/tracing.h"
#include "launcher/roles/command.h"
#include "launcher/text.h"
#include "tuner/adopt/framework.h"
#include "tuner/adopt/real_script.h"
#include "tuner/command/lacking_flags.h"
#include "tuner/record/code_version.h"
#include "tuner/record/resume.h"
#include "tuner/run/trial_files.h"
#include "tuner/spec/hardware.h"
#include "tuner/sweep/pod_restarts.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/own_folders.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

Spec requested_spec(const SweepFlags& flags, const launcher::LaunchOptions& options,
                    const Lessons& lessons) {
  Spec spec =
      read_spec(flags.inferred ? flags.inferred->document() : load_document(flags.tuner_file),
                flags.tuner_file, flags.origin.command,
                !lessons.probe_is_blind && probe_may_see(flags.origin.command));
  if (!spec.needs_probe.empty() && !spec.metric.is_the_probes())
    throw InputError("the probe cannot see this job, and " + spec.needs_probe);
  spec.run_best |= flags.launches_winner;
  if (!flags.algorithm.empty()) set_algorithm(spec, flags.algorithm);
  if (!options.auto_parallel_config.empty()) add_cluster_of(options.auto_parallel_config, spec);
  if (flags.mode != launcher::TunerRunMode::kTunerAndRun) {
    spec.run_best = flags.mode == launcher::TunerRunMode::kRunOnly;
  }
  if (const auto reason = kind_of(spec).reason_not_to_launch();
      reason && flags.mode == launcher::TunerRunMode::kRunOnly) {
    throw InputError(
        fmt::format("{}: {}, so run_only has no winner to launch", spec.path.string(), *reason));
  }
  if (options.mode != launcher::Mode::kCollective) {
    throw InputError(
        "only collective jobs can be tuned; leave out the parameter-server or rpc flags");
  }
  return spec;
}

launcher::LaunchOptions as_the_script_needs(launcher::LaunchOptions options, const Spec& spec) {
  options.torchrun.pass_local_rank |= spec.run_cmd.passes_local_rank;
  return options;
}

SweepFiles files_of(const SweepFlags& flags, const Spec& spec) {
  const fs::path folder = flags.sweep_dir.empty() ? fs::absolute(spec.path).parent_path()
                                                  : fs::absolute(flags.sweep_dir);
  return files_for(spec.path, (folder / "").lexically_normal().parent_path());
}

search::Hardware found_hardware(const launcher::JobShape& shape,
                                const std::vector<launcher::Card>& gpus) {
  search::Hardware found{.nodes = shape.nodes,
                         .gpus_per_node = shape.devices_per_node,
                         .is_cpu = shape.device_kind == "cpu"};
  if (!gpus.empty()) {  // the smallest card decides what fits
    const launcher::Card& smallest =
        *std::ranges::min_element(gpus, {}, &launcher::Card::memory_mib);
    found.gpu_model = smallest.model;
    found.memory_mib = smallest.memory_mib;
  }
  return found;
}

}  // namespace

Sweep::Sweep(SweepFlags flags, const launcher::LaunchOptions& options)
    : flags_(std::move(flags)),
      spec_(requested_spec(flags_, options, {})),
      withheld_(flags_.origin, spec_.json),
      allocation_(as_the_script_needs(options, spec_), flags_.parallel_trials),
      main_files_(files_of(flags_, spec_)) {
  mask_messages(withheld_.mask());
  for (const std::string& warning : spec_.warnings) warn(warning);
  if (spec_.run_cmd.edit_in_place && (allocation_.machines() > 1 || flags_.parallel_trials > 1)) {
    throw InputError(
        spec_.path.string() +
        ": edit_in_place cannot be used on several nodes or with --parallel_trials, "
        "which would edit one file at once; name the file on the command line instead");
  }
  if (flags_.parallel_trials > 1 && !spec_.metric.file.empty() &&
      spec_.metric.file.find('{') == std::string::npos) {
    throw InputError(
        fmt::format("{}: metric_cfg.file is \"{}\", which --parallel_trials would write at once; "
                    "have each trial write below {{output_dir}} or {{trial_dir}}",
                    spec_.path.string(), spec_.metric.file));
  }
  flags_.confinement.add_writable(spec_.run_cmd.writable, options.environment);
  if (!options.dry_run) flags_.confinement.require_possible();
  if (!options.dry_run) make_ignored_folder(main_files_.folder);
  // Argument files that were left edited must be restored before they are read.
  const bool was_left_edited = fs::exists(main_files_.backups());
  if (allocation_.machines() == 1 && !options.dry_run) lock();
  if (was_left_edited) flags_.origin.command = flags_.origin.job.read(spec_.path.parent_path());
  const auto& [trial_options, shape] = allocation_.share();
  gpus_ = launcher::describe_cards(trial_options.devices, shape.device_labels);
  const Invocation& command = flags_.origin.command;
  if (spec_.reads_baseline) spec_.baseline = read_baseline(spec_, command, shape);
  if (const auto warning = warning_of_changed_batch(spec_, command, shape)) warn(*warning);
  prepare();
  program_ =
      launcher::node_worker(trial_options, 0, [](int) { return launcher::NodeCommand{}; }).argv;
}

void Sweep::lock() {
  if (lock_) return;
  await_replaced_pod(main_files_.database(), allocation_.whole().environment);
  lock_.emplace(main_files_.database(), [](const std::string& holder) {
    say(fmt::format("Waiting up to {:g} s to see whether {} is still running this sweep",
                    storage::SweepLock::kLeaseS, printable(holder)));
  });
  arguments_.emplace(main_files_.backups());
  remove_abandoned_files(main_files_.views(), spec_.run_cmd.keeps_trial_output);
}

// At another global batch, the loss falls at another pace. The probe counts; names must do for
// logs.
bool Sweep::steps_are_alike() const {
  if (spec_.metric.is_the_probes()) return true;
  using Batch = AppliedDimensions::Batch;
  const Batch batch = commands_->applied().batch;
  const search::Problem& problem = plan_.problem;
  return (!spec_.step_unit.empty() || batch == Batch::kKept || batch == Batch::kUnknown) &&
         (problem.model.global_batch_size > 0 || !problem.baseline ||
          std::ranges::none_of(problem.baseline->extras(), names_work_of_step,
                               &search::Setting::name));
}

void Sweep::prepare() {
  by_identity_.clear();
  plan_ = make_plan(spec_, found_hardware(allocation_.share().shape, gpus_));
  for (const std::string& warning : plan_.warnings) warn(warning);
  require_candidates(spec_, plan_);
  commands_.emplace(spec_, flags_.origin.command, plan_.problem);
  find_knobs();
  plan_.problem.goal.checks_loss &= steps_are_alike();
  for (const std::string& note : commands_->applied().notes) say("Note: " + note);
  for (const std::string& warning : commands_->applied().warnings) warn(warning);
}

void Sweep::learn(const Lessons& lessons) {
  if (lessons == lessons_) return;
  const Lessons old = std::exchange(lessons_, lessons);
  if (old.probe_is_blind == lessons.probe_is_blind &&
      old.baseline_recomputes == lessons.baseline_recomputes &&
      old.script.lacking_flags == lessons.script.lacking_flags)
    return find_knobs();
  if (arguments_) arguments_->restore();
  std::optional<search::Config> baseline = spec_.baseline;
  commands_.reset();
  spec_ = requested_spec(flags_, allocation_.whole(), lessons);
  spec_.baseline = std::move(baseline);
  if (lessons.baseline_recomputes && spec_.baseline)
    spec_.baseline->set(search::Dim::kRecompute, 1);
  go_without(lessons.script.lacking_flags, spec_);
  prepare();
}

void Sweep::go_on_with_batch(std::int64_t global_batch_size) {
  if (arguments_) arguments_->restore();  // before they are read again
  found_batch_ = global_batch_size;
  settle_batch(spec_, global_batch_size);
  prepare();
}

// Of the candidates that the script cannot tell apart, keeps one (one that
// has been tried, if there is any) and returns the others.
std::vector<search::RuledOut> Sweep::remove_duplicates(const search::History& history) {
  std::unordered_map<std::string, search::Config> kept;  // by effect
  for (const search::Observation& trial : history) {
    kept.emplace(commands_->effect_key(trial.config), trial.config);
  }
  std::vector<search::RuledOut> removed;
  const auto is_duplicate = [&](const search::Config& candidate) {
    const auto [twin, is_first] = kept.emplace(commands_->effect_key(candidate), candidate);
    if (is_first || twin->second.identity() == candidate.identity()) return false;
    removed.push_back(
        {candidate, "same_command",
         "the script would get the same command and files as for " + twin->second.summary()});
    return true;
  };
  std::erase_if(plan_.problem.candidates, is_duplicate);
  std::erase_if(plan_.problem.long_shots, is_duplicate);
  return removed;
}

void Sweep::add_warm_starts() {
  for (const std::string& path : flags_.warm_starts) {
    plan_.problem.warm_starts.push_back(load_past_sweep(path));
  }
}

NodeJob Sweep::first_trial() {
  add_warm_starts();
  remove_duplicates({});
  const search::Config first = plan_.problem.baseline
                                   ? *plan_.problem.baseline
                                   : kind().make_strategy(plan_.problem)->next({}, {}).config;
  NodeJob job =
      trial_job(assign(1, first, {}), first, std::max(0, allocation_.whole().cluster.rank), 1, "");
  if (allocation_.machines() > 1 && job.share.shape.nodes < allocation_.nodes_per_trial()) {
    launcher::ClusterOptions& cluster = job.share.options.cluster;
    cluster.min_nodes = cluster.max_nodes = job.share.shape.nodes;
    if (cluster.rank >= cluster.max_nodes) {
      warn("this node is idle in the first trial, so node 0's workers are shown");
      cluster.rank = 0;
    }
  }
  return job;
}

Allocation::Share Sweep::share_for(const search::Config& config, int share) const {
  const search::Hardware part = kind().footprint(plan_.problem.hardware, config);
  return allocation_.part_of_share(share, part.nodes, part.gpus_per_node);
}

Assignment Sweep::assign(std::int64_t trial_id, const search::Config& config, Slot slot) const {
  slot.nodes =
      std::min(allocation_.machines(), kind().footprint(plan_.problem.hardware, config).nodes);
  search::KnobSetting setting = search::KnobSetting::of(config, plan_.problem.knobs);
  return {.trial_id = trial_id,
          .identity = setting.candidate.identity(),
          .slot = slot,
          .found_batch = found_batch_,
          .lessons = lessons_,
          .knob_places = std::move(setting.places)};
}

const search::Config& Sweep::candidate_of(const Assignment& assignment) {
  learn(assignment.lessons);
  const bool has_searched = kind().is_preliminary() || found_batch_;
  if (has_searched && assignment.found_batch && assignment.found_batch != found_batch_) {
    go_on_with_batch(*assignment.found_batch);
  }
  if (by_identity_.empty()) {
    for (const auto* list : {&plan_.problem.candidates, &plan_.problem.long_shots}) {
      for (const search::Config& each : *list) by_identity_.emplace(each.identity(), &each);
    }
  }
  const auto found = by_identity_.find(assignment.identity);
  const std::vector<search::Knob>& knobs = plan_.problem.knobs;
  const auto has_place = [](const search::Knob& knob, std::size_t place) {
    return place < knob.values.size();
  };
  if (found == by_identity_.end() ||
      !std::ranges::equal(knobs, assignment.knob_places, has_place) ||
      assignment.slot.share >= allocation_.share_count() ||
      assignment.slot.nodes != assign(0, *found->second, {}).slot.nodes) {
    throw std::runtime_error(
        fmt::format("the leading node proposed \"{}\", which this node's {} does not allow; give "
                    "every node the same files",
                    assignment.identity, spec_.path.string()));
  }
  return assigned_ = search::KnobSetting{*found->second, assignment.knob_places}.config(knobs);
}

// For the site's node, or for each simulated one.
std::vector<storage::Launch> Sweep::launches(const search::Config& config, Site site) const {
  const int count =
      allocation_.machines() > 1 ? 1 : kind().footprint(plan_.problem.hardware, config).nodes;
  site.simulated_nodes = count > 1;
  std::vector<storage::Launch> all;
  for (; std::ssize(all) < count; ++site.node) {
    all.emplace_back(commands_->build(config, site)).program = program_;
  }
  return all;
}

std::vector<storage::Launch> Sweep::final_launches(const search::Config& config,
                                                   const std::string& trial_name) const {
  return launches(config,
                  {Site::Stage::kFinal, "best_cfg", main_files_.folder / trial_name / "final"});
}

// A trial's folder has upstream's name, and from the second count on that count as a suffix.
NodeJob Sweep::trial_job(const Assignment& assignment, const search::Config& config, int node,
                         int name_count, const std::string& subfolder) const {
  const search::ModelShape model = kind().model_for(spec_, config);
  std::string name =
      trial_name(assignment.trial_id, config, model.global_batch_size) + kind().trial_suffix();
  if (name_count > 1) name += fmt::format("_{}", name_count);
  const fs::path folder = main_files_.folder / (subfolder.empty() ? name : name + "/" + subfolder);
  Site site{Site::Stage::kTrial, name, folder, node};
  if (assignment.is_rehearsal) {
    const launcher::Passages passages =
        flags_.confinement.plan(main_files_.views(), name, allocation_.whole().environment)
            .passages;
    site.rehearsal_would_write = [passages](const fs::path& path) {
      return passages.reach_at(fs::weakly_canonical(fs::absolute(path)).native()) >
             launcher::Reach::kOnTheWay;
    };
  }
  NodeJob job{
      .share = share_for(config, assignment.slot.share),
      .launches = launches(config, std::move(site)),
      .metric = spec_.metric,
      .step_time_label = kind().step_time_label(spec_),
      .echoes = expected_settings(
          assignment.is_rehearsal ? std::vector<SettingEcho>{} : spec_.echoes, config, model),
      .on_cpu = plan_.problem.hardware.is_cpu,
      .has_probe = spec_.has_probe,
      .probe_study = assignment.is_rehearsal ? "" : probe_study_for(config),
      .is_rehearsal = assignment.is_rehearsal,
      .workers_per_replica = workers_per_replica(config),
      .site_folder = folder,
      .keeps_output = spec_.run_cmd.keeps_trial_output && !assignment.is_rehearsal,
      .confinement = flags_.confinement,
      .views = main_files_.views(),
      .view_name = name,
      .name = name,
      .name_count = name_count,
      .global_batch_size = model.global_batch_size};
  launcher::LaunchOptions& options = job.share.options;
  options.log_dir = folder;
  options.job_id = fmt::format("auto_tuner_{}", assignment.trial_id);
  options.environment.emplace("PYTHONUNBUFFERED", "1");  // as -u, for Python behind a wrapper
  return job;
}

NodeJob Sweep::real_job(std::vector<storage::Launch> launches, int share,
                        const std::string& subfolder) const {
  NodeJob job{allocation_.share(share), std::move(launches)};
  const fs::path folder =
      fs::absolute(spec_.best_cfg_dir.value_or(main_files_.folder / "best_cfg"));
  make_private_folder(folder);
  job.share.options.log_dir = subfolder.empty() ? folder : folder / subfolder;
  job.share.options.job_id = "best_cfg";
  return job;
}

NodeJob Sweep::set_up(const Assignment& assignment, const search::Config& config, int node,
                      Role role) {
  // The leader's files may lie on the same disk.
  const std::string subfolder = role == Role::kLeadingTrial ? "" : fmt::format("node_{}", node);
  if (role == Role::kFollowingRealJob) {
    NodeJob job = real_job({}, assignment.slot.share, subfolder);
    job.launches =
        launches(config, {Site::Stage::kFinal, "best_cfg", job.share.options.log_dir, node});
    write_files(job.launches);
    return job;
  }
  // The first name that no other sweep has used for logs or output.
  for (int count = assignment.name_count;; ++count) {
    NodeJob job = trial_job(assignment, config, node, count, subfolder);
    // An output directory that is not rewritten is the same under every name.
    const std::optional<std::string>& output_dir = job.launches.front().output_dir;
    const bool is_own_output = output_dir && output_dir->find(job.name) != std::string::npos;
    std::error_code unreadable;
    if (is_own_output && fs::exists(*output_dir, unreadable)) continue;
    if (!make_private_folder(job.share.options.log_dir)) continue;
    if (role == Role::kLeadingTrial) job.final_launches = final_launches(config, job.name);
    write_files(job.launches);
    write_copies(job.final_launches);  // a report of an unfinished sweep gives a command too
    return job;
  }
}

bool Sweep::takes_real_job(const NodeJob& job) {
  if (flags_.origin.job.was_spotted && job.launches.size() == 1 && !launcher::why_not_traceable())
    taken_job_ = job;
  return taken_job_.has_value();
}

std::optional<int> Sweep::run_taken_job() {
  if (!taken_job_) return std::nullopt;
  const JobOrigin& origin = flags_.origin;
  const TunedScript script{origin.typed, origin.hints, origin.job.script_args,
                           taken_job_->launches.front()};
  flags_.confinement.early_lines.reset();
  return run_tuned_script(script, taken_job_->share.options);
}

void Sweep::write_files(std::span<const storage::Launch> launches) {
  // Where the real job's copies come before its logs.
  const fs::path best_cfg = main_files_.folder / "best_cfg";
  for (const storage::Launch& launch : launches) {
    if (!launch.files.empty() && launch.files.front().path.starts_with((best_cfg / "").native()))
      make_private_folder(best_cfg);
  }
  arguments_ ? arguments_->install(launches) : write_copies(launches);
}

}  // namespace partune::tuner
