// Puts a sweep's winner into the user's own files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace partune::tuner {

struct ApplyRequest {
  std::filesystem::path database;
  std::optional<std::int64_t> trial_id;  // the winner's by default
  std::string working_dir;               // empty: the recorded one
  std::vector<std::string> let_run;
  bool writes = false;
};

// Prints the diff, and writes it if asked to. Throws, with nothing written, if there is no patch
// that is known to give the winner's job.
void apply_winner(const ApplyRequest& request);

}  // namespace partune::tuner
