// All that a job is started with, as one flat list, so that two starts can be compared.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "tuner/adopt/job_command.h"

namespace partune::tuner {

struct JobSetting {
  enum class Kind { kWord, kFlag, kOverride, kKey, kVariable };
  Kind kind = Kind::kWord;
  std::string name;     // as a script spells it; of a key, the last part
  std::string shown;    // for people: "ds.json: zero_optimization.stage"
  std::string text;     // the value as a script spells it
  std::string exact;    // the same, but a key's value is JSON, and a section's is empty
  std::string earlier;  // the values of a flag that is given more than once, but for the last
  Words words;          // that give it on the line; for a key, its whole value as JSON
  Words neighbours;     // the ids of those beside which it may stand, the nearest first
};
using JobSettings = std::map<std::string, JobSetting>;  // by an id; a section comes before its keys

inline constexpr const char* kScriptId = "script";

using DocumentTexts = std::map<std::filesystem::path, std::string>;  // by paths without links

// Argument files are read as the job sees them, unless `texts` has them.
JobSettings flat_settings(const JobCommand& job, const DocumentTexts& texts = {});

std::set<std::string> differing_ids(const JobSettings& one, const JobSettings& other);

// "--micro_batch_size 2 -> 4"
std::string describe_difference(const std::string& id, const JobSettings& from,
                                const JobSettings& to);

}  // namespace partune::tuner
