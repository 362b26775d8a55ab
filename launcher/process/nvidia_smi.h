// Asking nvidia-smi, within a time limit.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launcher/process/descriptor.h"

namespace partune::launcher {

class NvidiaSmi {
 public:
  using Rows = std::vector<std::vector<std::string>>;

  explicit NvidiaSmi(std::vector<std::string> labels);  // of the cards to ask about; none means all

  bool installed() const { return path_.has_value(); }

  // Rows with one cell for each of the comma-separated fields; nothing if the tool is missing,
  // fails or takes too long.
  std::optional<Rows> query_gpus(const std::string& fields) const;
  std::optional<Rows> query_processes(const std::string& fields) const;

  // Raising it ends the query in progress, and fails all later ones.
  const Event& cancelled() const { return cancelled_; }

 private:
  std::optional<Rows> query(const std::string& flag, const std::string& fields) const;

  std::vector<std::string> labels_;
  std::vector<std::string> environment_;
  std::optional<std::string> path_;
  Event cancelled_;
};

}  // namespace partune::launcher
