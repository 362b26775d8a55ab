#include "tuner/command/argument_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "tuner/command/output_folders.h"
#include "tuner/text/display.h"
#include "tuner/text/files.h"
#include "tuner/text/own_folders.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

// Each edited file has a folder of backups: its path, its original content, and an empty mark for
// each content that we gave it. The path is written last and removed first, so a folder that has
// one is complete.
fs::path mark_of(const fs::path& backup, std::string_view content) {
  return backup / ("wrote-" + checksum(content));
}

void restore_one(const fs::path& backup) {
  const fs::path file = read_file(backup / "path");
  const std::string original = read_file(backup / "original");
  const std::string current = fs::exists(file) ? read_file(file) : "";
  if (fs::exists(mark_of(backup, current))) {
    write_file_atomically(file, original);
  } else if (current != original) {
    const fs::path kept = fmt::format("{}.before-partune-{}", file.string(), checksum(original));
    write_file_atomically(kept, original, mode_of(file));
    warn(
        fmt::format("{} was changed by someone else while it held a trial's settings, so it is "
                    "left as it is. What it held before is in {}",
                    file.string(), kept.string()));
  }
  fs::remove(backup / "path");
}

storage::Launch launch_on(int node, const Invocation& command, const fs::path& folder) {
  const Site site{
      .stage = Site::Stage::kFinal, .folder = folder, .node = node, .simulated_nodes = true};
  Draft draft(command);
  redirect_outputs({}, site, draft);
  return draft.render(site.folder_of_copies());
}

}  // namespace

ArgumentWriter::ArgumentWriter(fs::path backups) : backups_(std::move(backups)) { restore(); }

ArgumentWriter::~ArgumentWriter() {
  try {
    restore();
  } catch (const std::exception& error) {
    warn(fmt::format("{}. The next run restores the argument files from {}", error.what(),
                     backups_.string()));
  }
}

void ArgumentWriter::restore() {
  if (!fs::exists(backups_)) return;
  for (const fs::directory_entry& backup : fs::directory_iterator(backups_)) {
    if (fs::exists(backup.path() / "path")) restore_one(backup.path());
  }
  fs::remove_all(backups_);
}

void ArgumentWriter::edit_in_place(const storage::ArgumentFile& file) {
  const fs::path target = fs::canonical(file.path);
  const fs::path backup = backups_ / checksum(target.string());
  if (!fs::exists(backup / "path")) {
    make_private_folder(backups_);
    write_file_atomically(backup / "original", read_file(target));
    write_file_atomically(backup / "path", target.string());
  }
  write_file_atomically(mark_of(backup, file.content), "");
  write_file_atomically(target, file.content);
}

void ArgumentWriter::install(std::span<const storage::Launch> launches) {
  for (const storage::Launch& launch : launches) {
    for (const storage::ArgumentFile& file : launch.files) {
      if (file.path == file.original) edit_in_place(file);
    }
  }
  write_copies(launches);
}

void write_copies(std::span<const storage::Launch> launches) {
  for (const storage::Launch& launch : launches) {
    for (const storage::ArgumentFile& file : launch.files) {
      if (file.path == file.original) continue;
      // The original may owe its privacy to its folder.
      make_private_folder(fs::path(file.path).parent_path());
      write_file_atomically(file.path, file.content, mode_of(file.original));
    }
  }
}

launcher::CommandForNode command_of(std::span<const storage::Launch> launches) {
  return [all = std::vector(launches.begin(), launches.end())](int node) {
    const auto found = std::ranges::find(all, node, &storage::Launch::node);
    const storage::Launch& launch = found == all.end() ? all.front() : *found;
    return launcher::NodeCommand{launch.script_args, launch.env};
  };
}

launcher::CommandForNode with_output_for_each_node(const launcher::LaunchOptions& options) {
  if (options.simulate_nodes <= 1) return {};
  const auto command =
      std::make_shared<const Invocation>(Invocation::Source{.args = options.script_args});
  for (const std::string& cause : command->files().unreadable()) {
    warn(cause + ". An output directory in that file is shared by the simulated nodes");
  }
  const std::filesystem::path folder = launcher::log_folder(options) / "arguments";
  return [command, folder, writes = !options.dry_run](int node) {
    storage::Launch launch = launch_on(node, *command, folder);
    if (writes) write_copies({&launch, 1});
    return launcher::NodeCommand{std::move(launch.script_args)};
  };
}

}  // namespace partune::tuner
