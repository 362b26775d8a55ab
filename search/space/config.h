// One point of the search space, and the table of dimensions that describes it.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace partune::search {

using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

// The value as Python prints it (True, None, 4, 0.5), which is what training scripts expect.
std::string to_text(const Value& value);

inline bool is_null(const Value& value) { return std::holds_alternative<std::monostate>(value); }
std::optional<double> as_number(const Value& value);  // which a boolean is not

struct Setting {
  std::string name;
  Value value;
  bool operator==(const Setting&) const = default;
};

// The dimensions whose effect the rules and models know, in the order of Paddle's history file.
enum class Dim {
  kMp,
  kSharding,
  kPp,
  kDp,
  kStage,
  kMicroBatch,
  kVpp,
  kRecompute,
  kGranularity,
  kCp,
  kEp,
  kSequenceParallel,
  kEtp,
  kSchedule,
  kRecomputedPercent,
  kRecomputedModules,
};
inline constexpr std::size_t kDimCount = 16;

// How much of a layer is recomputed. Dim::kGranularity holds the last three.
enum RecomputeLevel : int { kNoRecompute = 0, kCoreAttention = 1, kFullAttention = 2, kFull = 3 };

// The values of Dim::kSchedule. With vpp above 1, all but the V shape are interleaved.
enum Schedule : int { kOneForwardOneBackward, kAllForwardFirst, kZeroBubble, kZeroBubbleV };

// The values of Dim::kRecomputedModules: what selective recompute (kCoreAttention) repeats.
enum RecomputedModules : int { kAttentionCore, kCheapModules, kMlpModules };

enum class DimKind { kCount, kSwitch, kChoice };

class Config;

struct Dimension {
  Dim dim;
  std::string_view key;    // in tuner files, JSON and CSV
  std::string_view label;  // in patterns and one-line summaries
  DimKind kind;
  int neutral;    // what a configuration that leaves it unset behaves as
  bool standard;  // one of Paddle's nine, which are listed even when unset
  std::span<const std::string_view> choices = {};  // of a kChoice, by number; "" is none
  int most = std::numeric_limits<int>::max();      // of a kCount

  // Where the other dimensions can leave it without effect: whether it has one, and the static rule
  // that removes the repeats if not.
  bool (*matters)(const Config&) = nullptr;
  std::string_view repeat_rule = {};
  std::string_view repeat_reason = {};
};

std::span<const Dimension> dimensions();
const Dimension& dimension(Dim dim);
const Dimension* find_dimension(std::string_view key);  // null for a custom dimension

// Between a dimension's number in a Config and its value in files. encode() gives nothing for a
// value that the dimension cannot take.
Value decode(Dim dim, int number);
std::optional<int> encode(Dim dim, const Value& value);

// What encode() takes, for messages: "full, full_attn or core_attn".
std::string describe_values(Dim dim);

class Config {
 public:
  // Switches read as 0 or 1, and an unset dimension as its neutral value.
  int operator[](Dim dim) const { return has(dim) ? numbers_[index(dim)] : neutral(dim); }
  bool has(Dim dim) const { return numbers_[index(dim)] != kUnset; }
  int neutral(Dim dim) const {
    return dim == Dim::kEtp ? (*this)[Dim::kMp] : dimension(dim).neutral;
  }
  bool is_moot(Dim dim) const { return dimension(dim).matters && !dimension(dim).matters(*this); }
  Config& set(Dim dim, int number) {
    numbers_[index(dim)] = number;
    return *this;
  }

  // Sets a known dimension or an extra one; null unsets a known one. Throws std::invalid_argument
  // for a value that a known dimension cannot take, except that a choice of the user's own, in a
  // dimension that is not one of Paddle's, is kept as an extra.
  Config& set(std::string_view name, const Value& value);
  Value get(std::string_view name) const;  // null if unset
  void erase(std::string_view extra);

  // Dimensions outside the table: custom ones, and refined recompute counts.
  const std::vector<Setting>& extras() const { return extras_; }

  // The standard dimensions, then the other known ones that are set, then the extras. Without a
  // layout, only the extras.
  std::vector<Setting> settings() const;

  // False for a job that is no transformer, of which only custom dimensions are known.
  bool has_layout() const { return numbers_ != all_unset(); }

  int data_parallel_size() const { return (*this)[Dim::kDp] * (*this)[Dim::kSharding]; }
  int gpu_count() const;
  double degree_product() const;  // gpu_count(), for degrees from a file, which may overflow it
  void complete_dp(int gpus);     // a dp that is left out takes the GPUs that remain
  std::int64_t accumulation_steps(std::int64_t global_batch_size) const;
  RecomputeLevel recompute_level() const;

  // Equal for configurations that train alike: it ignores moot dimensions, such as the stage when
  // sharding is 1, and the order of the extras.
  std::string identity() const;
  std::string family() const;  // like identity(), but whatever the micro batch

  // For people: "dp2 mp2 pp1 mbs4 recompute=full".
  std::string summary() const;

  // Its words. A subject is a dimension's label or an extra's name.
  struct Word {
    enum class Kind { kLayout, kDimension, kExtra };
    Kind kind = Kind::kLayout;
    std::string subject;
    std::string text;
  };
  std::vector<Word> summary_words() const;

  bool operator==(const Config&) const = default;

 private:
  static constexpr int kUnset = -1;
  static constexpr std::size_t index(Dim dim) { return static_cast<std::size_t>(dim); }
  static constexpr std::array<int, kDimCount> all_unset() {
    std::array<int, kDimCount> numbers{};
    numbers.fill(kUnset);
    return numbers;
  }

  std::array<int, kDimCount> numbers_ = all_unset();
  std::vector<Setting> extras_;
};

// A configuration that will not run, and why.
struct RuledOut {
  Config config;
  std::string rule;    // a short stable name: "S7", "H2b", "unlikely_to_win"
  std::string reason;  // for people
};

}  // namespace partune::search
