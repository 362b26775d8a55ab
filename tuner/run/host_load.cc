#include "tuner/run/host_load.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "launcher/process/descendants.h"
#include "launcher/process/proc_files.h"
#include "launcher/text.h"

namespace partune::tuner {
namespace {

// Without the time of interrupts, which the trial's own network and disks cause.
double busy_s_of_usable_cpus() {
  constexpr std::size_t kBusyFields = 3;  // user, nice and system
  cpu_set_t usable;
  const bool knows_usable = sched_getaffinity(0, sizeof usable, &usable) == 0;
  double ticks = 0;
  std::ifstream file("/proc/stat");
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    const std::vector<std::string> fields = launcher::split(line, ' ');
    const std::optional<int> cpu = launcher::to_int(fields[0].substr(3));
    if (!cpu || fields.size() <= kBusyFields || (knows_usable && !CPU_ISSET(*cpu, &usable)))
      continue;
    for (std::size_t at = 1; at <= kBusyFields; ++at)
      ticks += launcher::to_double(fields[at]).value_or(0);
  }
  return ticks / sysconf(_SC_CLK_TCK);
}

}  // namespace

CpuTimes read_cpu_times(const std::vector<pid_t>& trials_processes) {
  std::vector<pid_t> own = trials_processes;
  if (!own.empty()) own.push_back(launcher::parent_of(own.front()));  // their keeper
  own.push_back(getpid());
  CpuTimes times{busy_s_of_usable_cpus(), launcher::activity_of(own).cpu_s};
  for (const pid_t process : trials_processes) {
    std::error_code gone;
    std::filesystem::directory_iterator thread(fmt::format("/proc/{}/task", process), gone);
    for (; thread != std::filesystem::directory_iterator(); thread.increment(gone)) {
      const auto fields =
          launcher::split(launcher::start_of_file(thread->path() / "schedstat", 128), ' ');
      const std::optional<int> id = launcher::to_int(thread->path().filename().string());
      if (id && fields.size() > 1)
        times.waiting_s[*id] = launcher::to_double(fields[1]).value_or(0) / 1e9;
    }
  }
  return times;
}

// Often at first, for the sake of short trials. A reading goes through all of /proc.
bool LoadMeter::is_due(double now_s) const {
  constexpr double kShortestIntervalS = 0.4;
  constexpr double kLongestIntervalS = 5;
  return !last_ ||
         now_s - last_s_ >= std::clamp(span_s_ / 4, kShortestIntervalS, kLongestIntervalS);
}

void LoadMeter::add(CpuTimes times, double now_s) {
  const double interval_s = now_s - std::exchange(last_s_, now_s);
  // A process that has gone may have taken its time with it.
  if (last_ && times.own_s >= last_->own_s) {
    const double others_s = times.busy_s - last_->busy_s - (times.own_s - last_->own_s);
    double waiting_s = 0;
    for (const auto& [thread, total_s] : times.waiting_s)
      waiting_s += std::max(0.0, total_s - last_->waiting_s[thread]);
    span_s_ += interval_s;
    others_s_ += others_s;
    // The trial's threads also wait for each other, but no longer for others than those ran.
    delay_s_ += std::min({waiting_s, others_s, interval_s});
  }
  last_ = std::move(times);
}

search::HostLoad LoadMeter::load() const {
  if (span_s_ == 0) return {};
  return {std::max(0.0, others_s_) / span_s_, std::max(0.0, delay_s_) / span_s_};
}

search::HostLoad worse_of(search::HostLoad one, search::HostLoad other) {
  return {std::max(one.other_cores, other.other_cores),
          std::max(one.delay_share, other.delay_share)};
}

}  // namespace partune::tuner
