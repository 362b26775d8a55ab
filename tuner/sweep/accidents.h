// Failures that say nothing about their candidate: which earn it another trial, and which show that
// a host has gone bad.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "storage/records.h"

namespace partune::tuner {

// For a trial that has just ended. Memory that no listed process holds is the job's own, and no
// disturbance, once a trial and its retry have both shown as much.
void claim_own_memory(storage::Trial& trial, const std::vector<storage::Trial>& trials);

// For a trial that has just ended.
bool deserves_retry(const storage::Trial& trial, const std::vector<storage::Trial>& trials);

// How many attempts in a row, up to this one and within its run, ended as interrupted.
int interruptions_in_a_row(const storage::Trial& trial, const std::vector<storage::Trial>& trials);

// The oldest trial that was set aside and has not been run again, if any.
const storage::Trial* next_retry(const std::vector<storage::Trial>& trials);

// Notices a host on which trials keep failing first, whatever the candidate.
class HostWatch {
 public:
  struct Streak {
    std::string host;
    std::vector<std::int64_t> trial_ids;
    int hardware_faults = 0;
    bool failed_known_good = false;  // a candidate that had worked before
  };

  // `blamed_host` is where the deciding line or exit was, among `hosts`.
  void record(const storage::Trial& trial, const std::vector<std::string>& hosts,
              const std::string& blamed_host);

  // A host that has failed so often that a candidate known to work should run there, as a kVerify
  // trial, to tell whether the host or the candidates are at fault.
  std::optional<std::string> suspect() const;

  std::optional<Streak> culprit() const;

 private:
  std::map<std::string, Streak> streaks_;  // by host; a success there ends it
};

}  // namespace partune::tuner
