// What differs between two sweeps' jobs and surroundings.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tuner/report/report.h"
#include "tuner/text/outline.h"

namespace partune::tuner {

struct Difference {
  std::string kind;  // "spec", "hardware", "job", "file", "code", "version" or "environment"
  std::string name;
  std::string baseline_value;
  std::string value;
};

std::vector<Difference> find_differences(const Report& first, const Report& other);
Section differences_section(std::string title, const std::vector<Difference>& differences);

// The keys and values of each argument file, by its path. Withheld values are shown as $NAME.
std::map<std::string, storage::Facts> file_settings_of(const Report& report);

}  // namespace partune::tuner
