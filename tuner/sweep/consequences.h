// What the end of a trial means for the trial and for the sweep.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "tuner/record/scoreboard.h"
#include "tuner/sweep/accidents.h"

namespace partune::tuner {

// What this run has seen, up to and with that trial, and the record does not hold.
struct Findings {
  bool deserves_longer_try = false;
  std::optional<std::string> unechoed;  // EchoWatch's refusal
  std::optional<HostWatch::Streak> faulty_host;
  std::span<const std::string> metric_names_seen;
  std::vector<storage::Edit> edits;  // that we made in the trial's command
};

struct Consequences {
  bool is_set_aside = false;  // so that it runs again, at once or when the sweep is resumed
  std::string_view ending;    // for storage::Run::ending; empty if the sweep goes on
  std::string ending_reason;
};

// The board is as it was before the trial ended. With `may_give_up`, a failure that no other
// candidate would escape ends the sweep.
Consequences consequences_of(const storage::Trial& trial, const Scoreboard& board,
                             const Findings& findings, bool may_give_up);

}  // namespace partune::tuner
