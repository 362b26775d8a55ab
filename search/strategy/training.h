// What a trial showed of the training itself, beside its speed.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace partune::search {

// One quantity over a trial's steps.
struct CurvePoint {
  std::int64_t step = 0;
  double value = 0;
  bool operator==(const CurvePoint&) const = default;
};
using Curve = std::vector<CurvePoint>;

// For "batch", "accumulation", "workers" and "recompute", the names in the script's source that it
// is computed from, the nearest first. "workers_key" has the dotted keys of a config among them,
// and "batch_by_value" and "accumulation_by_value" the one other setting that has the measured
// value.
using Origins = std::map<std::string, std::vector<std::string>>;

// From inside the job. Amounts are those of one optimizer step of all the workers together.
struct Probed {
  int workers = 1;  // those that the job started itself included
  double samples_per_step = 0;
  double tokens_per_step = 0;  // without padding; 0 if the batches do not tell
  double padding_share = 0;
  double data_wait_share = 0;
  double restart_share = 0;  // the part of that which is for ending and starting loader workers
  double loading_share = 0;  // that a thread spent loading ahead, which the step need not wait for
  int loader_workers = 0;    // of one worker
  double cached_s = 0;       // on a sample that a process has loaded before, if its workers restart
  std::optional<double> communication_share;  // that computing does not hide
  double optimizer_share = 0;                 // from the end of the last backward pass
  std::string loader_line;                    // "train.py:42", where its loader was made
  double job_steps = 0;                       // as its trainer plans them
  double named_steps = 0;       // failing that, as a setting such as max_steps seems to say
  double data_set_samples = 0;  // 0 if unknown
  double micro_batch = 0;
  double passes = 0;   // backward, in a whole step of one worker
  double batches = 0;  // from its loaders, in a usual step
  double parameters = 0;
  std::string precision;           // "float32", or "bfloat16 over float32" under autocast
  std::optional<bool> recomputes;  // unknown in a compiled model
  bool has_batch_norm = false;
  bool has_trainer = false;         // that knows the job's length
  bool streams = false;             // its data set has no index
  bool workers_share_file = false;  // several of its loader's move the offset of one open file
  bool sets_rate_per_pass = false;  // and not only once in a step
  bool is_random = true;            // its steps draw random numbers, as dropout does

  // The script's count of micro batches that its rate goes by, or "", if the source shows that.
  std::optional<std::string> rate_counter;
  Curve copy_moves;   // in each step, of copies of a weight, such as an EMA's
  Curve rates_ahead;  // that its schedulers will give, by the steps after the second
  // By the size of a micro batch, the length to which it would be padded. Empty if all are alike.
  Curve widths;

  // Over the first steps. The last five are empty where a model is split among workers.
  Curve samples;
  Curve elements;  // of the inputs, in case their first dimension is not the batch
  Curve tokens;
  Curve learning_rate;
  Curve data;  // a checksum
  Curve loss;  // summed over the micro batches
  Curve mean_loss;
  Curve norm;  // of the gradient that the optimizer got
  Curve unclipped_norm;

  // Of its loader's workers, more than for their work.
  bool waits_for_restarts() const { return 2 * restart_share > data_wait_share; }
  bool operator==(const Probed&) const = default;
};

// How far a rehearsal got.
struct Phases {
  bool longest_sample = false;
  bool evaluation = false;
  bool end = false;
  double samples = 0;  // that its first worker had trained on by then
  double hurried_epochs = 0;
  bool is_shortened = false;                  // through a setting for its length
  std::map<std::string, double> saved_bytes;  // by kind of file: "out/*/*.safetensors"

  // A job that ran to its end without one has no evaluation.
  bool may_hide_evaluation() const { return !evaluation && (!end || is_shortened); }
};

// An option of the script's own parser.
struct DeclaredOption {
  std::vector<std::string> flags;
  std::string name;         // that its value goes by
  std::string value;        // as parsed, in JSON
  std::string switches_to;  // in JSON, if the flag takes no value
  std::vector<std::string> choices;
  bool operator==(const DeclaredOption&) const = default;
};

// What a trial showed of the script's settings.
struct ScriptOptions {
  std::vector<DeclaredOption> options;     // those that may be knobs
  std::vector<std::string> lacking_flags;  // of those that partune would add
  Origins origins;
  bool operator==(const ScriptOptions&) const = default;
};

struct Training {
  std::optional<Probed> probed;
  std::optional<Phases> phases;
  std::optional<ScriptOptions> script;     // of the baseline
  std::vector<std::string> known_changes;  // the kinds that its knobs are known to make
  std::string refuted_setting;             // one that did not do what was expected of it
  double planned_steps = 0;                // of the job or of an epoch; 0 if nothing tells
  std::int64_t dropped_batches = 0;        // OOM errors that it outlived
  int cards_taken = 0;                     // by a plain program, which picks its own
  Curve logged_norm;
  Curve logged_learning_rate;
};

}  // namespace partune::search
