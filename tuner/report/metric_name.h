// What a metric's name says about its unit.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace partune::tuner {

class MetricName {
 public:
  explicit MetricName(const std::string& name);

  // The name is in lower case, with "_" at both ends and for all punctuation but "/".
  bool has(std::initializer_list<std::string_view> parts) const;

  bool is_per_second() const { return has({"per_s_", "per_sec", "/s_", "/s/", "/sec"}); }
  bool is_per_gpu() const { return has({"gpu", "device", "card", "_tgs_"}); }
  bool is_step_rate() const { return is_per_second() && has({"step", "iter", "_it/"}); }

 private:
  std::string name_;
};

}  // namespace partune::tuner
