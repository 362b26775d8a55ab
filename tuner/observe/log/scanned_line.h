// What the pattern table finds in one line.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tuner/observe/log/patterns.h"

namespace partune::tuner {

struct Step {
  std::int64_t number = 0;
  std::int64_t total = 0;                      // as in "7/16"; 0 if not given
  std::optional<std::int64_t> optimizer_step;  // where the number counts micro batches
};

// Where the rows of a table have the peak memory, as in "1/3  11.5G  1.891".
struct MemoryColumn {
  std::size_t words_before = 0;
  bool reserved = false;

  MemoryPeaks read(std::string_view row) const;
};

class ScannedLine {
 public:
  explicit ScannedLine(std::string_view text);

  std::string_view text() const { return text_; }

  // Each may run regular expressions, but only those whose keywords the line has.
  bool is(Role role) const { return candidates(role) != 0 && first_match(role, true) != nullptr; }
  const Rule* failure(bool raised) const { return first_match(Role::kFailure, raised); }

  std::optional<Step> step() const;
  std::optional<std::int64_t> epoch() const { return epoch_; }
  // The training loss, or else an auxiliary one; never that of an evaluation.
  std::optional<double> loss() const { return loss_; }
  bool loss_is_auxiliary() const { return loss_kind_ == LossKind::kAuxiliary; }
  std::optional<double> gradient_norm() const { return gradient_norm_; }
  const MemoryPeaks& memory() const { return memory_; }
  const std::optional<MemoryColumn>& memory_column() const { return memory_column_; }  // it heads
  std::int64_t skips() const { return skips_; }  // since the last such line
  std::int64_t skips_so_far() const { return skips_so_far_; }

 private:
  enum class LossKind { kNone, kAuxiliary, kLikely, kTraining };

  LossKind kind_of_loss(std::size_t begin) const;
  void found_loss(std::size_t begin, std::size_t end);
  void found_memory(const MemoryKey& key, std::size_t begin, std::size_t end);
  void found_skips(const SkipKey& key, std::size_t begin, std::size_t end);
  RuleSet candidates(Role role) const { return rules_ & table_.rules_of(role); }
  const Rule* first_match(Role role, bool raised) const;
  void found(Keyword keyword, std::size_t begin, std::size_t end);
  void found_step(std::size_t key, std::size_t begin, std::size_t end);

  const Patterns& table_;
  std::string_view text_;
  RuleSet rules_;
  std::optional<Step> step_;
  std::size_t step_key_ = 0;
  std::size_t step_end_ = 0;
  std::optional<std::int64_t> epoch_;
  std::size_t epoch_end_ = 0;
  std::optional<double> loss_;
  std::optional<double> gradient_norm_;
  LossKind loss_kind_ = LossKind::kNone;
  MemoryPeaks memory_;
  std::optional<MemoryColumn> memory_column_;
  std::size_t memory_key_end_ = 0;
  std::int64_t skips_ = 0;
  std::int64_t skips_so_far_ = 0;
};

}  // namespace partune::tuner
