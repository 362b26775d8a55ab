// Whether a candidate is the same training as the user's own settings.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "search/strategy/history.h"

namespace partune::search {

struct TrainingChange {
  // In the order of kDifferenceNames.
  enum Kind {
    kBatch,
    kTokens,
    kDroppedBatches,
    kLength,
    kSamples,  // in the whole job; only which figure is the larger means anything
    kLearningRate,
    kSchedule,  // of the learning rate, which counts micro batches or may do so
    kEma,       // which is updated in every micro batch
    kLoss,
    kGradient,
    kBatchNorm,
    kPrecision,
    kOrder,
    kNumerics,
    kCache,       // its loader's workers lose what the data set keeps for later epochs
    kSharedFile,  // they read one open file at once
    kStartUp,     // it takes longer to start than the planned steps repay
    kMemory,      // it leaves too little for what no trial has met
  };
  Kind kind = kBatch;
  double own = 0;  // the user's
  double other = 0;
};

inline constexpr std::string_view kDifferenceNames[] = {
    "batch",    "tokens",        "dropped_batches", "length",
    "samples",  "learning_rate", "schedule",        "ema",
    "loss",     "gradient",      "batch_norm",      "precision",
    "order",    "numerics",      "cache",           "shared_file",
    "start_up", "memory"};

// `own` are the runs of the user's settings, whose scatter widens the limits. Without
// `compares_curves`, the loss, the gradient and what only a log shows are left out.
std::vector<TrainingChange> differences_from(std::span<const Result* const> own,
                                             const Result& other, bool compares_curves);

// For a loop without a trainer, from two trials or from two rehearsals.
std::optional<TrainingChange> difference_in_samples(const Result& own, const Result& other);

// Those that do not follow from another of them, and so each need the user's leave.
std::vector<TrainingChange> causes_among(std::span<const TrainingChange> differences);

// Whether a rerun of the user's settings might show these to be chance.
bool may_be_chance(std::span<const TrainingChange> differences);

}  // namespace partune::search
