// Records a sweep as it goes.
#pragma once

#include <functional>
#include <span>

#include "storage/reader.h"

namespace partune::storage {

// Each method is one transaction, on disk when it returns, and throws StorageError if it is not.
// Hold the SweepLock first. Once another Writer has begun a run in the file, every method throws.
class Writer : public Reader {
 public:
  static constexpr const char* kInMemory = ":memory:";

  explicit Writer(const std::filesystem::path& path);
  Writer(Writer&&) = default;
  ~Writer();

  // While another program locks the file, a write waits for as long as this returns true; without
  // one, for 30 s.
  void on_blocked(std::function<bool(double waited_s)> keep_waiting);

  // Gives the run its id, and replaces the earlier runs' pruning, which the new run redoes.
  void begin_run(Run& run, std::span<const search::RuledOut> pruned,
                 const std::map<std::string, std::int64_t>& static_rule_counts);
  void save_progress(const Run& run);  // and its notes

  void add_inputs(const InputStamps& inputs);  // to the run, where it has no stamp of that file

  // A candidate that has a trial that counts is never listed as pruned.
  void add_pruned(std::span<const search::RuledOut> pruned);

  // Called before the workers start, so that no trial is ever run without a record.
  void begin_trial(const Run& run, const Trial& trial, std::span<const Launch> launches);

  // A trial's result is written once and never changed.
  void finish_trial(const Run& run, const Trial& trial, std::span<const search::Sample> samples,
                    const Series& series = {});

  // Adds trials that already have their results.
  void import_trials(std::span<const Trial> trials);

  // For imported trials that have no launches yet.
  void add_launches(const std::map<std::int64_t, std::vector<Launch>>& by_trial_id);

  // Saves set_aside and out_of_space.
  void save_standing(std::span<const Trial> trials);
  void relabel(const Trial& trial);  // saves its config

 private:
  void transact(const std::function<void()>& work);

  std::function<bool(double)> keep_waiting_;
  std::int64_t run_id_ = 0;  // once begun
};

}  // namespace partune::storage
