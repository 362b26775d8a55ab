// What the nodes of a sweep tell each other. None of it is a command, a path or a file's content:
// each node builds those from its own copy of the tuner file.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "launcher/cluster/cluster.h"
#include "launcher/devices/device_monitor.h"
#include "storage/records.h"
#include "tuner/observe/observer.h"
#include "tuner/run/allocation.h"

namespace partune::tuner {

// The strongest claim decides which node leads; among equals, the lowest rank.
enum class Claim { kNone, kHasDatabase, kLedBefore };

// From every node to every other, once they have met.
struct Hello {
  std::string host;
  Claim claim = Claim::kNone;
  storage::Facts must_match;
  storage::Facts should_match;
  std::vector<launcher::Node> offers;  // free ports for its next trial, by share
};

// What the first trials have shown to be otherwise than assumed.
struct Lessons {
  bool probe_is_blind = false;
  bool baseline_recomputes = false;
  search::ScriptOptions script;
  search::Probed probed;  // in the baseline
  bool operator==(const Lessons&) const = default;
};

struct Assignment {
  std::int64_t trial_id = 0;
  std::string identity;  // of the candidate
  int name_count = 1;    // which of the trial's possible names was free
  Slot slot;
  std::vector<launcher::Node> nodes;  // their offers
  std::optional<StopReason> stop;
  std::optional<std::int64_t> found_batch;  // in the sweep that follows gbs
  bool may_download = false;
  bool is_rehearsal = false;
  Lessons lessons;
  std::vector<std::size_t> knob_places;
};

// The leader's whole will, so that a follower which misses a version misses nothing.
struct Orders {
  enum class Phase {
    kSearching,
    kRegroup,  // a node is lost: stop everything and meet again
    kFinal,    // run the one assignment as the real job
    kOver,
  };
  Phase phase = Phase::kSearching;
  std::vector<Assignment> assignments;
  int exit_code = 0;   // with kOver
  std::string reason;  // with kRegroup and kOver
};

// From a follower to the leader, during a trial and at its end.
struct Bulletin {
  int node = 0;
  std::int64_t sequence = 0;  // counts this node's bulletins from 0
  std::int64_t trial_id = 0;
  std::string digest;  // see digest.h
  bool done = false;   // its workers are gone, and the rest is filled in
  launcher::DeviceUsage usage;
  search::HostLoad host_load;
  int share = 0;
  launcher::Node offer;
  std::optional<double> step_s;  // see RunningTrial::printed_step_s
};

std::string encode(const Hello& hello);
std::string encode(const Orders& orders);
std::string encode(const Bulletin& bulletin);

// These throw std::runtime_error for anything that encode() would not have written.
Hello decode_hello(const std::string& text);
Orders decode_orders(const std::string& text);
Bulletin decode_bulletin(const std::string& text);

}  // namespace partune::tuner
