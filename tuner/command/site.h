// Where one run keeps its things.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace partune::tuner {

struct Site {
  enum class Stage { kTrial, kFinal };
  Stage stage = Stage::kTrial;
  std::string name;              // the trial's name, or "best_cfg"
  std::filesystem::path folder;  // for logs and copies; absolute
  int node = 0;
  bool simulated_nodes = false;    // then the final run, too, gets an output directory per node
  bool restates_baseline = false;  // write its dimensions out, as for any other candidate
  // Set for a trial that runs the real job's command. It keeps the user's folders, which it changes
  // only in its private view, unless this says that one lies outside of that.
  std::function<bool(const std::filesystem::path&)> rehearsal_would_write;

  bool is_rehearsal() const { return static_cast<bool>(rehearsal_would_write); }

  // Nodes may share the folder.
  std::filesystem::path folder_of_copies() const {
    return node == 0 ? folder : folder / ("node_" + std::to_string(node));
  }

  // What "{trial_dir}" stands for: a folder of this run's own.
  std::filesystem::path private_folder() const {
    return folder / "output" / ("node_" + std::to_string(node));
  }
};

}  // namespace partune::tuner
