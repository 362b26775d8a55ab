// The deciding node's side of the conversation with the others.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "tuner/sweep/nodes/crew.h"

namespace partune::tuner {

class Leader {
 public:
  Leader(Crew& crew, const Allocation& allocation) : crew_(crew), allocation_(allocation) {}

  Crew& crew() { return crew_; }

  // Fills in the nodes of the assignment's slot and sends it out.
  const Assignment& assign(Assignment assignment, Orders::Phase phase = Orders::Phase::kSearching);
  void order_stop(std::int64_t trial_id, StopReason reason);
  void forget(std::int64_t trial_id);  // once its workers are gone everywhere

  // New bulletins, each node's in the order sent.
  std::vector<Bulletin> receive();

  // Why the crew is broken, if it is. The first time, it tells the others to regroup.
  const std::optional<std::string>& loss();
  void regroup();  // throws as Crew::regroup()

  // Tells the others to exit with this code, and leaves.
  void dismiss(int exit_code, const std::string& reason);

 private:
  Crew& crew_;
  const Allocation& allocation_;
  Orders orders_;
  std::map<int, std::int64_t> next_sequence_;  // by node
  std::unordered_set<std::string> discarded_;  // keys still listed, which need no second look
  std::optional<std::string> loss_;
  bool is_scattered_ = false;  // regrouping failed, so there is nobody to tell
};

}  // namespace partune::tuner
