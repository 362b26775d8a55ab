#include "tuner/report/metric_name.h"

#include <algorithm>
#include <cctype>

#include "tuner/spec/spelling.h"

namespace partune::tuner {

MetricName::MetricName(const std::string& name) : name_(lower_case(name)) {
  std::ranges::replace_if(
      name_, [](unsigned char letter) { return !std::isalnum(letter) && letter != '/'; }, '_');
  name_ = "_" + name_ + "_";
}

bool MetricName::has(std::initializer_list<std::string_view> parts) const {
  return std::ranges::any_of(parts,
                             [&](auto part) { return name_.find(part) != std::string::npos; });
}

}  // namespace partune::tuner
