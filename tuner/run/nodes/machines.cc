#include "tuner/run/nodes/machines.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <unordered_set>

#include "launcher/cluster/address.h"
#include "launcher/cluster/kubernetes.h"
#include "launcher/launch.h"
#include "tuner/command/argument_writer.h"
#include "tuner/run/nodes/node_group.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

class Leader : public Machines {
 public:
  Leader(NodeGroup& group, const Allocation& allocation) : group_(group), allocation_(allocation) {}

  int self() const override { return group_.self(); }
  std::string host(int node) const override { return group_.host(node); }
  std::string label(int node) const override {
    return fmt::format("{} (node {})", host(node), node);
  }

  std::vector<launcher::Worker> assign(const Assignment& assignment, const NodeJob& job) override {
    Assignment& sent = orders_.assignments.emplace_back(assignment);
    const Slot& slot = sent.slot;
    const bool takes_part = allocation_.includes(slot, self());
    if (takes_part) group_.renew_own_offer(slot.share);
    for (int node = slot.first_node; allocation_.includes(slot, node); ++node) {
      sent.nodes.push_back(group_.offer(node, slot.share));
    }
    if (!loss_) group_.send(orders_);
    return takes_part ? group_.workers_of(sent, job) : std::vector<launcher::Worker>{};
  }

  void order_stop(std::int64_t trial_id, StopReason reason) override {
    std::ranges::find(orders_.assignments, trial_id, &Assignment::trial_id)->stop = reason;
    if (!loss_) group_.send(orders_);
  }

  void forget(std::int64_t trial_id) override {
    std::erase_if(orders_.assignments,
                  [&](const Assignment& each) { return each.trial_id == trial_id; });
  }

  std::vector<Bulletin> receive() override {
    std::vector<Bulletin> fresh;
    auto entries = group_.inbox().take();
    if (!entries) return fresh;
    // A node sends one at a time, and the store lists keys in the order made. A bulletin is listed
    // again until its erasure has gone through.
    for (launcher::StoreEntry& entry : *entries) {
      if (discarded_.contains(entry.key)) continue;
      Bulletin bulletin = decode_bulletin(entry.value);
      std::int64_t& expected = next_sequence_[bulletin.node];
      if (bulletin.sequence > expected) continue;
      discarded_.insert(entry.key);
      group_.discard(entry.key);
      if (bulletin.sequence < expected) continue;  // sent twice, after an answer that was lost
      ++expected;
      if (bulletin.done) group_.offer(bulletin.node, bulletin.share) = bulletin.offer;
      fresh.push_back(std::move(bulletin));
    }
    std::unordered_set<std::string> still_listed;
    for (launcher::StoreEntry& entry : *entries) still_listed.insert(discarded_.extract(entry.key));
    discarded_ = std::move(still_listed);
    return fresh;
  }

  std::vector<int> event_fds() override { return group_.event_fds(); }

  std::optional<std::string> loss() override {
    if (loss_) return loss_;
    loss_ = group_.trouble();
    if (loss_) group_.send(Orders{.phase = Orders::Phase::kRegroup, .reason = *loss_});
    return loss_;
  }

  void regroup() override {
    warn(fmt::format("{}. Waiting {:g} s (--node_wait) for it to be started again", *loss_,
                     group_.node_wait_s()));
    group_.flush();
    is_scattered_ = true;
    group_.regroup();
    is_scattered_ = false;
    orders_ = {};
    next_sequence_.clear();
    loss_.reset();
  }

  int run_real_job(const Assignment& assignment, const NodeJob& job) override {
    orders_.phase = Orders::Phase::kFinal;
    return group_.run_to_end(assign(assignment, job), job.share.options);
  }

  void leave_real_job(const Assignment& assignment, const NodeJob& job) override {
    orders_.phase = Orders::Phase::kFinal;
    assign(assignment, job);
    group_.flush();
    group_.leave({});
  }

  void dismiss(int exit_code, const std::string& reason) override {
    if (is_scattered_) return;
    group_.send(Orders{.phase = Orders::Phase::kOver, .exit_code = exit_code, .reason = reason});
    group_.flush();
    // Pods that wait for our replacement are meeting again by now, which is no error of theirs.
    const bool is_evicted = group_.nodes_get_replaced() && exit_code == launcher::kEvictedExitCode;
    group_.leave(
        {is_evicted ? launcher::Ending::Cause::kPeer : launcher::Ending::Cause::kCompleted});
  }

 private:
  NodeGroup& group_;
  const Allocation& allocation_;
  Orders orders_;
  std::map<int, std::int64_t> next_sequence_;  // by node
  std::unordered_set<std::string> discarded_;  // keys still listed, which need no second look
  std::optional<std::string> loss_;
  bool is_scattered_ = false;  // regrouping failed, so there is nobody to tell
};

int lead(NodeGroup& group, const Allocation& allocation,
         const std::function<int(Machines&)>& decide) {
  Leader leader(group, allocation);
  try {
    return decide(leader);
  } catch (const std::exception& error) {
    leader.dismiss(exit_code_for(error), error.what());
    throw;
  }
}

}  // namespace

std::string Machines::host(int /*node*/) const { return launcher::host_name(); }

std::vector<launcher::Worker> Machines::assign(const Assignment& /*assignment*/,
                                               const NodeJob& job) {
  return launcher::local_workers(job.share.options, command_of(job.launches));
}

int Machines::run_real_job(const Assignment& /*assignment*/, const NodeJob& job) {
  return launcher::launch(job.share.options, command_of(job.launches));
}

int decide_or_follow(JobSource& source, NodeWaits waits,
                     const std::function<int(Machines&)>& decide) {
  if (source.allocation().machines() == 1) {
    Machines this_one;
    return decide(this_one);
  }
  try {
    NodeGroup group(source.allocation(), source.introduction(), waits);
    return group.leads() ? lead(group, source.allocation(), decide) : follow(group, source);
  } catch (const Signalled& signalled) {
    return 128 + signalled.signal;
  }
}

}  // namespace partune::tuner
