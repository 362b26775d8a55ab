// --vary and --vary_env as dimensions of a tuner file.
#pragma once

#include <optional>

#include "tuner/adopt/framework.h"
#include "tuner/adopt/job_command.h"
#include "tuner/adopt/request.h"
#include "tuner/adopt/tuner_draft.h"

namespace partune::tuner {

// Adds each with its values, its edit and the user's own value. Throws InputError.
void add_variations(const TuneRequest& request, const JobCommand& job, const Invocation& command,
                    const std::optional<Framework>& framework, TunerDraft& draft);

// For a metric of whole steps: says what a step works through if a batch size varies, so that the
// smallest batch does not win by doing least. Throws InputError if that cannot be told.
void settle_work_of_step(const Invocation& command, TunerDraft& draft);

}  // namespace partune::tuner
