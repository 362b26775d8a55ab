#include "tuner/command/todays_job.h"

#include <algorithm>

#include "tuner/invocation/draft.h"
#include "tuner/invocation/names.h"
#include "tuner/text/files.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {

std::optional<storage::Launch> carry_over(const storage::Launch& tuned, const Words& own_args,
                                          const Invocation& today,
                                          const std::filesystem::path& folder) {
  // More may follow, as a script adds --resume when it starts its job again.
  const Words& args = today.source().args;
  if (args.size() < own_args.size()) return std::nullopt;
  storage::Facts todays_values;
  for (std::size_t at = 0; at < own_args.size(); ++at) {
    const std::size_t value_at = args[at].find('=') + 1;
    if (is_flag(args[at]) && (value_at > 0 ? !own_args[at].starts_with(args[at].substr(0, value_at))
                                           : own_args[at] != args[at]))
      return std::nullopt;
    todays_values[own_args[at].substr(own_args[at].find('=') + 1)] = args[at].substr(value_at);
  }
  const auto as_today = [&](const std::string& value) {
    return launcher::lookup(todays_values, value).value_or(value);
  };

  Draft draft(today);
  std::string contents;
  for (Edit edit : tuned.edits) {
    if (edit.place.form == Place::kFile) edit.place.name = as_today(edit.place.name);
    if (edit.place.form == Place::kFile && !today.files().find(edit.place.name))
      continue;  // edited in place
    if (!draft.repeat(edit) && edit.reason == Edit::Reason::kDimension) return std::nullopt;
    contents += join(edit.after);
  }
  for (const SourceFile& file : today.files().all()) contents += file.document.text;
  storage::Launch launch = tuned;
  storage::Launch edited = draft.render(folder / checksum(contents));
  launch.script_args = std::move(edited.script_args);
  std::erase_if(launch.files, [](const auto& file) { return file.path != file.original; });
  std::ranges::move(edited.files, std::back_inserter(launch.files));
  if (edited.env.contains("PYTHONPATH")) launch.env["PYTHONPATH"] = edited.env["PYTHONPATH"];
  if (launch.output_dir) launch.output_dir = as_today(*launch.output_dir);
  return launch;
}

}  // namespace partune::tuner
