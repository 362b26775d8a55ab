// What a sweep's database holds, as plain values.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "search/space/workload.h"
#include "search/strategy/strategy.h"
#include "storage/run_settings.h"

namespace partune::storage {

// The message names the file and the remedy.
class StorageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The file is missing, damaged, not ours, too new or in use: found on opening it.
class OpenError : public StorageError {
 public:
  using StorageError::StorageError;
};

// The values of Run::ending.
inline constexpr std::string_view kRunFinished = "finished";
inline constexpr std::string_view kRunInterrupted = "interrupted";
inline constexpr std::string_view kRunFailed = "failed";

double unix_now_s();  // the clock of every started_unix_s

// One invocation of the sweep. Resuming adds a run; the latest describes the sweep.
struct Run {
  std::int64_t id = 0;
  double started_unix_s = 0;
  std::string name;  // the tuner file's stem
  std::string tuner_file;
  std::string spec_json;
  std::string metric_name;
  search::Goal goal;
  std::string algorithm;
  search::ModelShape model;
  search::Hardware hardware;
  std::string script;
  std::string python;
  std::string working_dir;
  int simulated_nodes = 0;
  std::int64_t candidate_count = 0;

  Facts defining;     // old trials are stale if one of these changes
  Facts versions;     // partune, interpreter, driver, git commit
  Facts environment;  // the variables that affect speed; no secrets
  Facts launcher;     // the flags that shape a node's workers, by name; a switch has no value
  RunSettings settings;
  Facts argument_files;  // as they were read, by their path from working_dir
  Facts settings_files;  // the same for those that we cannot edit, such as TOML
  Facts code;            // checksums of the script and of the files that it imports, by path
  Facts notes;           // for the report, by topic

  // Progress, kept current as trials end.
  double search_s = 0;           // charged to max_search_time
  std::int64_t trials_left = 0;  // an estimate
  std::string ending;            // empty if it never ended
  std::string ending_reason;
};

struct ArgumentFile {
  std::string original;
  std::string path;  // where the content goes; the original itself with edit_in_place
  std::string content;
  bool operator==(const ArgumentFile&) const = default;
};

// Where a setting stands in a command.
struct Place {
  enum Form { kFlag, kOverride, kSubcommand, kAppended, kJsonWord, kFile, kVariable, kAssignment };
  Form form = kFlag;
  std::string name;  // of the flag, key or variable, as it is spelt; the path of the file
  std::string key;   // dotted, within the file or the JSON; that of an appended `-o KEY=VALUE`
  bool operator==(const Place&) const = default;
};

// One difference between the user's command and a launch.
struct Edit {
  enum class Reason { kDimension, kStage, kSafety, kOutput };
  Reason reason = Reason::kDimension;
  Place place;
  // Empty where the setting is absent. On the line, these are all of its words. Otherwise there is
  // one: a variable's value, or JSON.
  std::vector<std::string> before;
  std::vector<std::string> after;
  bool operator==(const Edit&) const = default;
};

// What the workers of one node run.
struct Launch {
  bool is_final = false;  // as the real job, rather than as a trial
  int node = 0;
  std::vector<std::string> program;  // the interpreter, its options and the script
  std::vector<std::string> script_args;
  Facts env;
  std::optional<std::string> output_dir;
  std::vector<ArgumentFile> files;
  std::vector<Edit> edits;  // that made it of the user's command; none before format 3
  bool operator==(const Launch&) const = default;
};

// What is worth knowing about how a trial was measured or ended.
enum class Flag {
  kSamplesDropped,
  kClosingAverage,
  kFewSamples,
  kDisturbed,
  kSharedDevice,  // someone else was on its devices before it began
  kThrottled,
  kTimeLimit,
  kScoreTight,
  kCannotWin,
  kLingering,
  kEnoughSteps,    // stopped at the bound on steps or time, with its score still unsure
  kOneOffDropped,  // a single step far from the others is not in the score
  kStepsSkipped,   // nor are those skipped for overflow
  kFailedAtExit,   // a worker crashed after the last step
  kNoMetricFile,   // nothing was written to metric_cfg.file
  kNoStepTime      // the log never showed dp_estimation's conversion.step_time
};
std::optional<Flag> parse_flag(std::string_view name);
std::vector<std::string> names_of(const std::vector<Flag>& flags);  // "few_samples"

// How a result was arrived at.
struct Evidence {
  std::optional<int> rank;       // whose log or exit decided the outcome
  std::string line;              // the deciding line, printable
  std::optional<int> exit_code;  // of the first worker to fail by itself; negative: a signal
  std::string memory_kind;       // of the peak: "reserved", "allocated", "resident" or "device"
  std::optional<double> log_memory_mib;       // the peak that the logs printed
  std::optional<double> device_memory_mib;    // the peak that the vendor's tool saw
  std::optional<double> unlisted_memory_mib;  // that came to be used, by no listed process
  std::string device_load;                    // of others, for people
  std::string throttling;                     // the same
  std::vector<Flag> flags;

  bool has(Flag flag) const;
};

// A trial's curves beside the metric, by name: "loss", "grad_norm", "learning_rate",
// "memory_reserved_mib", "memory_allocated_mib", "memory_device_mib", and those that the user
// names.
using Series = std::map<std::string, search::Curve>;
inline constexpr const char* kLossSeries = "loss";
inline constexpr const char* kNormSeries = "grad_norm";
inline constexpr const char* kRateSeries = "learning_rate";
inline constexpr const char* kStepCostSeries = "relative_step_time";

// Where a trial came from, if it is a row of someone else's history file.
struct Origin {
  std::string file;
  // Word for word; both are empty if the row cannot be written back as it is.
  std::string header;
  std::string line;
};

struct Trial {
  std::int64_t id = 0;
  std::int64_t run_id = 0;
  search::Config config;
  search::Purpose purpose = search::Purpose::kSearch;
  std::optional<std::int64_t> retry_of;
  std::string reason;  // why the strategy chose it
  search::Prediction prediction;
  std::int64_t global_batch_size = 0;
  std::string log_dir;  // relative to the database's folder
  std::string hosts;    // separated by commas
  std::string devices;  // the labels on each host, separated by commas
  double started_unix_s = 0;
  Origin origin;

  std::optional<search::Result> result;  // nothing while it runs, or if the sweep was killed
  Evidence evidence;

  // Either of these keeps a trial on record but out of the search and the ranking.
  bool set_aside = false;     // its result says nothing about the candidate
  bool out_of_space = false;  // the tuner file no longer allows the candidate

  bool is_rehearsal() const { return purpose == search::Purpose::kRehearsal; }
  bool counts() const { return !set_aside && !out_of_space && !is_rehearsal(); }
  bool is_imported() const { return !origin.file.empty(); }
};

// The devices that it ran on, which for a plain program may be more than were planned.
int gpus_used(const Trial& trial, const search::Hardware& hardware);

// The trials are in the order of their ids, and one has this id.
const Trial& find_trial(const std::vector<Trial>& trials, std::int64_t id);

// The trial, then its earlier attempts, newest first.
std::vector<const Trial*> attempts(const Trial& trial, const std::vector<Trial>& trials);

// A retry has the purpose of the first attempt, which is among the trials.
search::Purpose first_purpose(const Trial& trial, const std::vector<Trial>& trials);

// The trials that count, as a strategy sees them.
search::History history_of(const std::vector<Trial>& trials);

}  // namespace partune::storage
