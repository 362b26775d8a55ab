// From samples of the cards to a verdict on whose memory it was.
#pragma once

#include <map>
#include <set>
#include <span>

#include "launcher/devices/card.h"
#include "launcher/devices/device_monitor.h"

namespace partune::launcher {

struct CardSample {
  std::optional<double> used_mib;       // by everybody
  std::map<pid_t, double> process_mib;  // read just after it
  // Our processes were listed afterwards, so one of them cannot pass for a stranger.
  bool checked = false;
  bool shared = false;  // as in Card
  Throttling throttling;
};

using CardHistories = std::map<std::string, std::vector<CardSample>>;  // by the card's index

// Who uses cards on which the job has not started yet; empty if nobody does to speak of.
std::string describe_neighbours(std::span<const Card> cards);

// `ours` holds every process that the job has had.
CardHistories cards_taken(const CardHistories& cards, const std::set<pid_t>& ours);
DeviceUsage judge_usage(const CardHistories& cards, const std::set<pid_t>& ours);

}  // namespace partune::launcher
