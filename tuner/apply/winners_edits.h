// Makes a winner's stored edits in the job's command and files as they are today.
#pragma once

#include <vector>

#include "tuner/apply/file_patch.h"
#include "tuner/apply/job_settings.h"

namespace partune::tuner {

struct EditedJob {
  Words script_args;
  DocumentTexts texts;  // of the files that are edited, also those that the script writes
  FilePatch patch;      // of those that are the user's own
};

// Takes out of `edits` the overrides that a Hydra script's own files can hold, and returns the new
// texts of those files. `defaults` has their values at the time of the sweep, where known. Throws
// InputError if a file now has a third value.
DocumentTexts move_into_hydras_files(std::vector<storage::Edit>& edits, const ScriptText& script,
                                     const Words& winners_args, const storage::Facts& defaults);

// Skips the edits that have been made already, and adds its texts to those given. Throws InputError
// if a setting has neither its old value nor its new one, or if a file would lose its comments.
EditedJob make_edits(Invocation today, const std::vector<storage::Edit>& edits,
                     DocumentTexts texts);

}  // namespace partune::tuner
