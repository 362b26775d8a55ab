// Puts a launch's argument files on disk, and undoes the edits made in place.
#pragma once

#include <filesystem>
#include <span>

#include "launcher/launch.h"
#include "storage/records.h"

namespace partune::tuner {

// The launches, one for each node, as the launcher takes them.
launcher::CommandForNode command_of(std::span<const storage::Launch> launches);

// Writes the files of launches that edit none in place.
void write_copies(std::span<const storage::Launch> launches);

class ArgumentWriter {
 public:
  // Restores the files that a killed process left edited, going by what is in `backups`.
  explicit ArgumentWriter(std::filesystem::path backups);
  ArgumentWriter(const ArgumentWriter&) = delete;
  ~ArgumentWriter();  // restores

  void install(std::span<const storage::Launch> launches);  // writes their files

  // A file that someone else has changed meanwhile is left as it is, with a warning.
  void restore();

 private:
  void edit_in_place(const storage::ArgumentFile& file);

  std::filesystem::path backups_;
};

// For a plain launch on simulated nodes, which share a disk: each gets an output_dir of its own.
// The copies of argument files lie under the log directory. Empty for real nodes.
launcher::CommandForNode with_output_for_each_node(const launcher::LaunchOptions& options);

}  // namespace partune::tuner
