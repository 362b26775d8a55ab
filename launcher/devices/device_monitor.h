// Watches our cards while a job runs. A missing, hanging or garbled tool gives no readings.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/devices/devices.h"

namespace partune::launcher {

// The texts are for people, and empty if there is nothing to say.
struct DeviceUsage {
  // The most that our processes held on any one of our cards.
  std::optional<double> peak_memory_mib;
  int cards_taken = 0;  // by a job that picks its own
  // Someone else's use of our cards changed. Process ids that we cannot match, as in a container,
  // are no evidence of that by themselves.
  bool disturbed = false;
  std::string disturbance;
  // If the only disturbance was memory that no listed process held, which may be the job's own.
  std::optional<double> unlisted_mib;
  std::string neighbours;  // who was on the cards before the job
  std::string throttling;
  std::string stuck;  // see Job::stuck()

  // Takes in the usage of other cards, or of the machine with that name.
  void add(const DeviceUsage& other, const std::string& host = "");
};

// Samples in the background from construction, and writes Paddle's GPU log unless its path is
// empty. Whatever the first sample shows is taken for someone else's, so the workers must await it.
class DeviceMonitor {
 public:
  enum class Purpose {
    kUsage,
    kUsageOfTaken,  // the job picks among the cards, and the others do not count
    kLogOnly        // samples seldom, and finds no usage
  };

  DeviceMonitor(const Devices& devices, const std::vector<std::string>& labels,
                std::filesystem::path gpu_log, Purpose purpose = Purpose::kUsage);
  ~DeviceMonitor();

  // Call it regularly while the job runs; our_processes is invoked only when a sample is due.
  void update(const std::function<std::vector<pid_t>()>& our_processes);

  // Returns whether it has been taken, or has failed.
  bool wait_for_first_sample(double timeout_s);

  bool has_hosts_memory() const;  // a card has, as far as is known

  DeviceUsage so_far() const;

  // Ends the sampling, without waiting for a query in progress.
  DeviceUsage finish();

 private:
  struct State;
  std::shared_ptr<State> state_;  // shared with the sampling thread
};

}  // namespace partune::launcher
