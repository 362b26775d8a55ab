// A batch file's command, and the entries of its "launch", "tune", "env" and "slurm". Null takes
// one back.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tuner/batch/batch.h"
#include "tuner/batch/variations.h"
#include "tuner/text/field.h"

namespace partune::tuner {

using Fill = std::function<std::string(const std::string&)>;  // in a text's placeholders

// All throw InputError.
void set_launch_flag(const Change& entry, const Fill& fill, BatchSweep& sweep);
void set_tune_flag(const Change& entry, const Fill& fill, BatchSweep& sweep);
void set_variable(const Change& entry, const Fill& fill, BatchSweep& sweep);
void set_slurm_option(const Change& entry, const Fill& fill, BatchSweep& sweep);

// For keys: people who know Kubernetes write nodeSelector, and those who know Slurm max-jobs.
std::string snake_case(std::string_view key);

// A list as it is, or one text split at spaces, with a shell's quotes and backslashes. Throws
// InputError for what only a shell could do.
std::vector<std::string> read_words(const Field& field);

// Replaces each {{key}} with what `value_of` gives for the key. Other braces stay.
std::string fill_placeholders(const std::string& text,
                              const std::function<std::string(const std::string&)>& value_of);

void visit_texts(Node& node, const std::function<void(std::string&)>& visit);  // at any depth

}  // namespace partune::tuner
