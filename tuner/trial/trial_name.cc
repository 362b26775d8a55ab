#include <fmt/core.h>

#include <cctype>

#include "tuner/trial/command.h"

namespace partune::tuner {
namespace {

using search::Dim;

// Leaves room below the 255 bytes that file systems allow. The trial's id keeps names apart.
constexpr std::size_t kLongestName = 200;

// "FlashAttn" for flash_attn.
std::string camel_case(std::string_view name) {
  std::string words;
  bool starts_word = true;
  for (const unsigned char letter : name) {
    if (letter != '_') words.push_back(starts_word ? std::toupper(letter) : std::tolower(letter));
    starts_word = letter == '_';
  }
  return words;
}

}  // namespace

std::string trial_name(std::int64_t trial_id, const search::Config& config,
                       std::int64_t global_batch_size) {
  std::string name = fmt::format(
      "Job{}_GBS{}_DP{}_MP{}_PP{}_VPP{}_Sharding{}_Stage{}_MBS{}_Recompute_{}_Granularity_{}_"
      "AccStep{}",
      trial_id, global_batch_size, config[Dim::kDp], config[Dim::kMp], config[Dim::kPp],
      config[Dim::kVpp], config[Dim::kSharding], config[Dim::kStage], config[Dim::kMicroBatch],
      search::to_text(config.get("use_recompute")),
      search::to_text(config.get("recompute_granularity")),
      config.accumulation_steps(global_batch_size));
  for (const search::Setting& setting : config.settings()) {
    const search::Dimension* row = search::find_dimension(setting.name);
    if (row != nullptr && row->standard) continue;
    name += setting.name == kOverlapDimension ? "_Overlap_" : "_" + camel_case(setting.name);
    name += search::to_text(setting.value);
  }
  for (char& letter : name) {
    const bool is_safe =
        std::isalnum(static_cast<unsigned char>(letter)) || letter == '_' || letter == '.';
    if (!is_safe) letter = '-';
  }
  return name.substr(0, kLongestName);
}

}  // namespace partune::tuner
