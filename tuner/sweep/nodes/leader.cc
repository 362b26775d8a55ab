#include "tuner/sweep/nodes/leader.h"

#include <algorithm>

namespace partune::tuner {

const Assignment& Leader::assign(Assignment assignment, Orders::Phase phase) {
  const Slot& slot = assignment.slot;
  if (allocation_.includes(slot, crew_.self())) crew_.renew_own_offer(slot.share);
  for (int node = slot.first_node; allocation_.includes(slot, node); ++node) {
    assignment.nodes.push_back(crew_.offer(node, slot.share));
  }
  orders_.assignments.push_back(std::move(assignment));
  if (!loss_) {
    orders_.phase = phase;
    crew_.send(orders_);
  }
  return orders_.assignments.back();
}

void Leader::order_stop(std::int64_t trial_id, StopReason reason) {
  std::ranges::find(orders_.assignments, trial_id, &Assignment::trial_id)->stop = reason;
  if (!loss_) crew_.send(orders_);
}

void Leader::forget(std::int64_t trial_id) {
  std::erase_if(orders_.assignments,
                [&](const Assignment& each) { return each.trial_id == trial_id; });
}

std::vector<Bulletin> Leader::receive() {
  std::vector<Bulletin> fresh;
  auto entries = crew_.inbox().take();
  if (!entries) return fresh;
  // A node sends one at a time, and the store lists keys in the order made. A bulletin is listed
  // again until its erasure has gone through.
  for (launcher::StoreEntry& entry : *entries) {
    if (discarded_.contains(entry.key)) continue;
    Bulletin bulletin = decode_bulletin(entry.value);
    std::int64_t& expected = next_sequence_[bulletin.node];
    if (bulletin.sequence > expected) continue;
    discarded_.insert(entry.key);
    crew_.discard(entry.key);
    if (bulletin.sequence < expected) continue;  // sent twice, after an answer that was lost
    ++expected;
    if (bulletin.done) crew_.offer(bulletin.node, bulletin.share) = bulletin.offer;
    fresh.push_back(std::move(bulletin));
  }
  std::unordered_set<std::string> still_listed;
  for (launcher::StoreEntry& entry : *entries) still_listed.insert(discarded_.extract(entry.key));
  discarded_ = std::move(still_listed);
  return fresh;
}

const std::optional<std::string>& Leader::loss() {
  if (loss_) return loss_;
  loss_ = crew_.trouble();
  if (loss_) crew_.send(Orders{.phase = Orders::Phase::kRegroup, .reason = *loss_});
  return loss_;
}

void Leader::regroup() {
  crew_.flush();
  is_scattered_ = true;
  crew_.regroup();
  is_scattered_ = false;
  orders_ = {};
  next_sequence_.clear();
  loss_.reset();
}

void Leader::dismiss(int exit_code, const std::string& reason) {
  if (is_scattered_) return;
  crew_.send(Orders{.phase = Orders::Phase::kOver, .exit_code = exit_code, .reason = reason});
  crew_.flush();
  crew_.leave({});
}

}  // namespace partune::tuner
