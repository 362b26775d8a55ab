// From the user's command to a tuner file.
#pragma once

#include <filesystem>

#include "launcher/launch.h"
#include "tuner/adopt/job_command.h"
#include "tuner/adopt/request.h"
#include "tuner/adopt/tuner_draft.h"

namespace partune::tuner {

// Reads files, and never the network. Throws InputError, naming the flag that gives what is
// missing.
TunerDraft infer_tuner_file(const TuneRequest& request, const JobCommand& job,
                            const Invocation& command, const launcher::JobShape& shape);

// The tuner file of `partune tune`: the draft, or the user's edits of that same draft.
class InferredFile {
 public:
  // Edits of another draft are refused, or with `fresh` put aside when this one is saved. Throws
  // InputError.
  InferredFile(const TunerDraft& draft, std::filesystem::path path, bool fresh);

  bool is_edited() const { return is_edited_; }
  Document document() const;
  void save() const;

 private:
  std::filesystem::path path_;
  std::string text_;
  bool is_edited_ = false;
  bool is_saved_ = false;
  bool replaces_edits_ = false;
};

}  // namespace partune::tuner
