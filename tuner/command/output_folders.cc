#include "tuner/command/output_folders.h"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/invocation/names.h"
#include "tuner/invocation/recorded.h"

namespace partune::tuner {
namespace {

namespace fs = std::filesystem;

// Not one that the script has yet to work out, or that is no folder of this machine's.
bool is_plain_path(std::string_view path) {
  return !path.starts_with('~') && path.find("://") == std::string::npos &&
         path.find("${") == std::string::npos;
}

std::string redirected(const std::string& folder, const RunCmd& run_cmd, const Site& site) {
  const fs::path node = fmt::format("node_{}", site.node);
  if (site.stage == Site::Stage::kFinal)
    return site.simulated_nodes ? (folder / node).string() : folder;
  if (site.is_rehearsal() && is_plain_path(folder) && !site.simulated_nodes &&
      !site.rehearsal_would_write(folder))
    return folder;
  if (folder.starts_with(site.private_folder().string())) return folder;
  return run_cmd.output_in_trial_folder || !is_plain_path(folder)
             ? site.private_folder()
             : fs::path(folder) / site.name / node;
}

}  // namespace

std::optional<std::string> redirect_outputs(const RunCmd& run_cmd, const Site& site, Draft& draft) {
  const Words& options = run_cmd.output_dir_options;
  auto first_option = options.end();
  std::optional<std::string> output_dir;
  const auto redirect = [&](const Draft::Seen& seen) -> std::optional<Node> {
    // A vocabulary maps the word "save" to a number, and an empty option means no such output.
    const std::string& old = seen.value.text;
    if (!seen.value.is_text() || old.empty() || old == "null" || old == "None") return std::nullopt;
    const auto option = std::ranges::find_if(
        options, [&](const std::string& each) { return key_matches(seen.key, each); });
    if (option == options.end()) return std::nullopt;
    const std::string folder = redirected(old, run_cmd, site);
    // A trial's output_dir is removed with it.
    if (option <= first_option && !(site.is_rehearsal() && folder == old)) {
      first_option = option;
      output_dir = folder;
    }
    return folder == old ? std::nullopt : std::optional(Node::from_value(folder));
  };
  draft.give_reason(Edit::Reason::kOutput);
  draft.change_each(redirect, /*with_hydras_files=*/site.stage == Site::Stage::kTrial);
  return output_dir;
}

std::vector<std::string> output_folders_of(const storage::Launch& launch) {
  Words folders{launch.env.at("PARTUNE_OUTPUT_DIR")};
  const std::string ending =
      fmt::format("/{}/node_{}", launch.env.at("PARTUNE_TRIAL"), launch.node);
  for (const Edit& edit : launch.edits) {
    const std::string value = shown_value(edit.place, edit.after);
    if (value.ends_with(ending)) folders.push_back(value);
  }
  return folders;
}

}  // namespace partune::tuner
