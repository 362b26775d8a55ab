// Measures what other processes take of this machine's CPUs while a trial takes its steps.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <vector>

#include "search/strategy/history.h"

namespace partune::tuner {

// Totals so far. What the kernel does not tell is zero.
struct CpuTimes {
  double busy_s = 0;                  // of the CPUs that we may use
  double own_s = 0;                   // of the trial's processes and of partune's
  std::map<pid_t, double> waiting_s;  // by thread of the trial: ready to run, without a CPU
};
CpuTimes read_cpu_times(const std::vector<pid_t>& trials_processes);

class LoadMeter {
 public:
  bool is_due(double now_s) const;
  void add(CpuTimes times, double now_s);
  search::HostLoad load() const;

 private:
  std::optional<CpuTimes> last_;
  double last_s_ = 0;
  double span_s_ = 0;
  double others_s_ = 0;
  double delay_s_ = 0;
};

search::HostLoad worse_of(search::HostLoad one, search::HostLoad other);

}  // namespace partune::tuner
