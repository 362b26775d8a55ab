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
};
using Curve = std::vector<CurvePoint>;

// From inside the job. Amounts are those of one optimizer step of all the workers together.
struct Probed {
  double samples_per_step = 0;
  double tokens_per_step = 0;  // without padding; 0 if the batches do not tell
  double padding_share = 0;
  double data_wait_share = 0;
  double micro_batch = 0;
  double parameters = 0;
  std::string precision;           // "float32", or "bfloat16 over float32" under autocast
  std::optional<bool> recomputes;  // unknown in a compiled model
  bool has_batch_norm = false;
  bool is_random = true;  // its steps draw random numbers, as dropout does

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
};

// How far a rehearsal got.
struct Phases {
  bool longest_sample = false;
  bool evaluation = false;
  bool end = false;
  std::map<std::string, double> saved_bytes;  // by kind of file: "out/*/*.safetensors"
};

struct Training {
  std::optional<Probed> probed;
  std::optional<Phases> phases;
  double planned_steps = 0;          // of the job or of an epoch; 0 if nothing tells
  std::int64_t dropped_batches = 0;  // OOM errors that it outlived
  Curve logged_norm;
  Curve logged_learning_rate;
};

}  // namespace partune::search
