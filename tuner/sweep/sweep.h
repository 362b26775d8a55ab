// One sweep: its tuner file, devices, candidates and files, and the jobs that its trials run.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "launcher/devices/card.h"
#include "storage/sweep_lock.h"
#include "storage/writer.h"
#include "tuner/adopt/inference.h"
#include "tuner/command/argument_writer.h"
#include "tuner/command/command.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/record/resume.h"
#include "tuner/record/sweep_files.h"
#include "tuner/record/user_command.h"
#include "tuner/run/job_source.h"

namespace partune::tuner {

// What the command line adds to the tuner file.
struct SweepFlags {
  std::filesystem::path tuner_file;
  std::optional<InferredFile>
      inferred;                     // by `partune tune`; it is saved once the sweep is accepted
  std::filesystem::path sweep_dir;  // empty: the tuner file's folder
  std::string algorithm;            // empty: the tuner file's
  LauncherLine line;                // what the user would run without a sweep
  JobOrigin origin;                 // of its words and variables
  Confinement confinement;
  bool launches_winner = false;  // whatever the tuner file says
  std::vector<std::string> warm_starts;
  std::vector<std::string> retries;  // trial ids and outcomes
  bool fresh = false;
  bool allow_changes = false;
  bool keep_going = false;
  bool searches_nothing = false;  // it only measures the user's own settings
  int parallel_trials = 1;
  std::optional<double> node_wait_s;
  // kTunerOnly launches no winner; kRunOnly launches the one on record without searching.
  launcher::TunerRunMode mode = launcher::TunerRunMode::kTunerAndRun;
};

class Sweep : public JobSource {
 public:
  // Works out and checks all that it can before anything runs, and prints the warnings that it
  // comes across. Throws InputError or launcher::UsageError.
  Sweep(SweepFlags flags, const launcher::LaunchOptions& options);
  Sweep(const Sweep&) = delete;

  const SweepFlags& flags() const { return flags_; }
  const Spec& spec() const { return spec_; }
  const SweepKind& kind() const { return kind_of(spec_); }
  const Withheld& withheld() const { return withheld_; }
  const Plan& plan() const { return plan_; }
  SweepFiles files() const { return {main_files_.folder, main_files_.stem + kind().stem_suffix()}; }
  const SweepFiles& main_files() const { return main_files_; }  // of the sweep that follows gbs

  // For the deciding node, before it touches the record. Throws storage::OpenError.
  void lock();

  // Turns the search for a batch into the sweep that follows it.
  void go_on_with_batch(std::int64_t global_batch_size);

  // Adds to a trial's result what its knobs change, and takes the knobs from the baseline's.
  void study(storage::Trial& trial, const Verdict& verdict, bool is_own);
  std::string describe_knobs() const;  // empty if there is nothing to say

  // Empty unless the trial shows something for which the sweep must be planned anew, in a new run.
  std::string why_overturned_by(const storage::Trial& trial) const;

  // Opens the record, takes in what it holds, and adds this invocation to it.
  std::pair<storage::Writer, storage::Run> begin_run();
  storage::Run describe_run() const;
  Strictness strictness() const;
  storage::Facts defining_facts(const Mask& mask) const;

  NodeJob first_trial();  // of a new sweep; writes nothing

  // As the real job. Its copies lie in the named trial's folder, so that its command stays valid
  // whichever trial wins later.
  std::vector<storage::Launch> final_launches(const search::Config& config,
                                              const std::string& trial_name) const;
  NodeJob real_job(std::vector<storage::Launch> launches, int share = 0,
                   const std::string& subfolder = "") const;
  void write_files(std::span<const storage::Launch> launches);

  // If the real job was taken, runs it through the user's script and returns its exit code.
  bool takes_real_job(const NodeJob& job) override;
  std::optional<int> run_taken_job();

  const Allocation& allocation() const override { return allocation_; }
  Hello introduction() const override;
  Assignment assign(std::int64_t trial_id, const search::Config& config, Slot slot) const override;
  const search::Config& candidate_of(const Assignment& assignment) override;
  NodeJob set_up(const Assignment& assignment, const search::Config& config, int node,
                 Role role) override;

 private:
  void prepare();
  void find_knobs();
  std::string probe_study_for(const search::Config& config) const;
  bool steps_are_alike() const;
  void learn(const Lessons& lessons);
  void learn_from_record(storage::Writer& store, std::vector<storage::Trial>& trials);
  void record_confinement(storage::Run& run) const;
  void record_what_baseline_leaves_out(storage::Run& run) const;
  void add_warm_starts();
  std::vector<search::RuledOut> remove_duplicates(const search::History& history);
  void give_imported_trials_launches(storage::Writer& store,
                                     const std::vector<storage::Trial>& trials) const;
  Allocation::Share share_for(const search::Config& config, int share) const;
  std::vector<storage::Launch> launches(const search::Config& config, Site site) const;
  NodeJob trial_job(const Assignment& assignment, const search::Config& config, int node,
                    int name_count, const std::string& subfolder) const;

  SweepFlags flags_;
  Spec spec_;
  Withheld withheld_;
  Allocation allocation_;
  SweepFiles main_files_;
  std::vector<launcher::Card> gpus_;
  std::vector<std::string> program_;  // the words before the script's arguments
  std::optional<storage::SweepLock> lock_;
  std::optional<ArgumentWriter> arguments_;  // while the lock is held
  std::optional<std::int64_t> found_batch_;
  Lessons lessons_;
  search::Config assigned_;  // by the leading node
  std::optional<NodeJob> taken_job_;
  Plan plan_;
  std::optional<CommandBuilder> commands_;
  std::unordered_map<std::string, const search::Config*> by_identity_;  // on nodes that follow
};

}  // namespace partune::tuner
