// configs/log_patterns.json, compiled. docs/logs.md describes its keys.
#pragma once

#include <re2/re2.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tuner/observe/digest.h"
#include "tuner/observe/log/keyword_index.h"

namespace partune::tuner {

enum class Role {
  kEvaluation,
  kSaving,
  kComplete,
  kClosing,
  kTrainingBar,  // these two are matched against a bar's label
  kOtherBar,
  kNotMemory,
  kTraceback,
  kChained,
  kRaised,
  kExceptionName,
  kHarmless,
  kSkipped,
  kWaiting,
  kMicroBatches,
  kWholeStepBar,
  kValidationFigure,
  kEvaluationBarEnd,
  kFailure,
};

using RuleSet = std::uint64_t;  // a bit for each rule

struct Rule {
  std::unique_ptr<RE2> regex;  // both may be absent
  std::unique_ptr<RE2> unless;
  Failure failure;  // with Role::kFailure; its evidence goes in front of the line
  bool only_raised = false;

  bool matches(std::string_view text) const;
};

struct StepKey {
  bool needs_epoch = false;  // without one, or a total, it may well be a size
};

struct MemoryKey {
  bool reserved = false;
  std::optional<double> unit_mib;  // where none is printed; without it, one must be
  std::string followed_by;
  bool heads_column = false;  // the figures stand below it, in the rows of a table
  bool decimal = false;       // its MB and GB are powers of ten
  std::unique_ptr<RE2> line;  // if present, the key counts only in lines that match
};

struct SkipKey {
  bool so_far = false;  // counts since the start, and not since the last such line
};

struct Keyword {
  enum class Kind { kRule, kStep, kEpoch, kLoss, kGradient, kMemory, kSkip };
  Kind kind;
  std::size_t index;  // into the table of its kind
};

struct Patterns {
  KeywordIndex<Keyword> keywords;
  std::vector<Rule> rules;
  std::array<RuleSet, static_cast<std::size_t>(Role::kFailure) + 1> rules_by_role{};
  RuleSet rules_without_keywords = 0;
  std::vector<StepKey> step_keys;  // the most trusted first
  std::vector<MemoryKey> memory_keys;
  std::vector<SkipKey> skip_keys;
  std::vector<std::string> training_loss_words;  // that may be joined to "loss" in its name
  std::vector<std::string> other_loss_words;
  std::vector<std::string> evaluation_words;
  std::unique_ptr<RE2> running_rates;
  std::unique_ptr<RE2> running_times;

  RuleSet rules_of(Role role) const { return rules_by_role[static_cast<std::size_t>(role)]; }
};

// Compiled on the first call.
const Patterns& patterns();

}  // namespace partune::tuner
