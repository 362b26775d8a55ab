// Joins a new invocation to what databases already hold.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "search/strategy/strategy.h"
#include "storage/reader.h"
#include "storage/records.h"
#include "tuner/observe/observer.h"
#include "tuner/plan/sweep_kind.h"
#include "tuner/record/withheld.h"

namespace partune::tuner {

// The note of a run in which some expected setting was never echoed.
inline constexpr const char* kEchoNote = "not_echoed";

// The note of every run since a change was allowed.
inline constexpr const char* kChangesNote = "changed";

// About a folder whose checkpoint may pin the layout.
inline constexpr const char* kCheckpointNote = "checkpoint";

struct Strictness {
  bool allows_changes = false;
  bool is_from_script = false;
  // Otherwise another folder, variable or file that trials read only earns a note.
  bool minds_variables = false;
  bool minds_files = false;
};

// Throws InputError, naming what changed, if the trials on record measured something else than
// `run` would. Where changes are allowed it warns instead, and leaves a note in `run`.
// `true_defining` is its defining facts with the withheld values in them.
void check_resumable(const std::filesystem::path& database,
                     const std::vector<storage::Run>& earlier_runs,
                     const std::vector<storage::Trial>& trials, Strictness strictness,
                     const Withheld& withheld, const storage::Facts& true_defining,
                     storage::Run& run);

// Keeps the trials of candidates that the tuner file no longer allows out of the search.
void mark_out_of_space(const Spec& spec, const search::Problem& problem,
                       std::vector<storage::Trial>& trials);

// Sets aside the trials that a lower time limit ended before they had printed the metric, and
// those that were stopped before a min_steps that has since been raised.
void set_aside_cut_short(const Limits& limits, const storage::Run* last_run,
                         std::vector<storage::Trial>& trials);

// Sets aside the finished trials that the selectors name, by id or by outcome, so that they run
// again. Throws InputError.
void set_aside(const std::vector<std::string>& selectors, std::vector<storage::Trial>& trials);

// A database's finished trials, for a warm start or a replay. Throws storage::OpenError, or
// InputError if it has none.
search::PastSweep load_past_sweep(const std::filesystem::path& database);

// How to watch the run's trials, with what those on record have shown.
TrialPolicy policy_for(const storage::Run& run, const Limits& limits, const storage::Reader& store);

}  // namespace partune::tuner
