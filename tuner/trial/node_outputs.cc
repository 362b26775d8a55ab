#include "tuner/trial/node_outputs.h"

#include <fmt/core.h>

#include <memory>

#include "tuner/files.h"
#include "tuner/text.h"
#include "tuner/trial/command_draft.h"

namespace partune::tuner {
namespace {

Invocation invocation_on(int node, const BoundCommand& command,
                         const std::filesystem::path& folder) {
  const RunSite site{.stage = RunSite::Stage::kFinal, .folder = folder, .node = node};
  CommandDraft draft(command, site, /*edit_in_place=*/false);
  for (const std::string& option : RunCmd{}.output_dir_options) {
    draft.redirect(option, fmt::format("node_{}", node));
  }
  return draft.finish();
}

}  // namespace

launcher::CommandForNode with_output_for_each_node(const launcher::LaunchOptions& options) {
  if (options.simulate_nodes <= 1) return {};
  const auto command = std::make_shared<const BoundCommand>(Spec{}, options.script_args);
  for (const std::string& cause : command->sources.unreadable()) {
    warn(cause + "; an output directory in that file is shared by the simulated nodes");
  }
  const std::filesystem::path folder = launcher::log_folder(options) / "arguments";
  if (invocation_on(0, *command, folder).files.empty()) return {};
  return [command, folder, writes = !options.dry_run](int node) {
    Invocation invocation = invocation_on(node, *command, folder);
    for (const ArgumentFile& file : invocation.files) {
      if (!writes) break;
      write_file_atomically(file.path, file.content);
    }
    return launcher::NodeCommand{std::move(invocation.script_args)};
  };
}

}  // namespace partune::tuner
