// What a node says about itself in the store, in Paddle's format, and where everything is kept.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/cluster/cluster.h"
#include "launcher/rendezvous/store.h"

namespace partune::launcher {

// A round is one start of the job, by one set of nodes. Paddle counts every key that begins with
// "/JOB/info", so ours lie elsewhere.
class JobKeys {
 public:
  explicit JobKeys(const std::string& job_id);

  std::string watched() const { return "/" + job_ + "/"; }  // the records and the news
  std::string records() const { return watched() + "info/"; }
  std::string news(const std::string& round) const { return watched() + "news/" + round + "/"; }
  std::string of_round(const std::string& round) const {
    return "/partune/" + job_ + "/" + round + "/";
  }
  std::string ready(const std::string& round) const { return of_round(round) + "ready/"; }
  std::string done(const std::string& round) const { return of_round(round) + "done/"; }

  // Paddle's on etcd, written for whoever monitors them.
  std::string status() const { return "/paddle/" + job_; }
  std::string heartbeat(const std::string& name) const { return status() + "/heartbeat/" + name; }

  static constexpr double kNoteLifetimeS = 600;  // of news, ready, done and status

 private:
  std::string job_;
};

struct Record {
  StoreEntry entry;
  Node node;
  int rank = -1;         // as requested
  bool partune = false;  // if not, it sends no heartbeats and confirms nothing
  std::string nnodes;    // as its command line has it; only from partune

  std::string label() const;  // for messages
};

std::string nnodes_text(const ClusterOptions& options);

// A new attempt makes a new record, even should the ports be the same.
std::string record_text(const LaunchOptions& options, const Node& node, int attempt);
std::optional<Record> parse_record(const StoreEntry& entry, Mode mode);

// Orders the records by rank. Throws UsageError if they cannot form a job.
void rank_records(std::vector<Record>& records, const LaunchOptions& options);

}  // namespace partune::launcher
