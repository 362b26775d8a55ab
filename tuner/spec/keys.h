// The readers of a tuner file's parts. Each takes the file's root and throws InputError.
#pragma once

#include "tuner/spec/spec.h"
#include "tuner/text/field.h"

namespace partune::tuner {

// In the order of calling, since the later ones use what the earlier ones filled in.
void read_search_keys(const Field& root, Spec& spec);  // search_algo, limits, the metric, memory
void read_space_keys(const Field& root, Spec& spec);   // dimensions and rules
void read_run_cmd_keys(const Field& root, const Invocation& command,
                       Spec& spec);                   // run_cmd, sharding_overlap, output folders
void read_model_keys(const Field& root, Spec& spec);  // the model, its code and the cluster

std::vector<search::Pattern> read_patterns(const Field& field);

search::Hardware read_cluster(const Field& section);

bool states_a_figure(const search::Hardware& cluster);  // beyond the card's name

// `hardware`, with the model and each figure that `stated` gives in place of its own.
search::Hardware overlaid(search::Hardware hardware, const search::Hardware& stated);

// The sizes in a model_cfg, without the batch.
void read_model_shape(const Field& section, search::ModelShape& model);

// What is known of a built-in preset's framework; of any other, only the name.
search::Implementation implementation_of(const std::string& framework, search::Precision precision);

// From mode, framework and implementation, once the model has its precision.
void read_training_code(const Field& root, search::ModelShape& model);

// A size in MiB. Text may carry its unit ("80GiB"); a bare number is in units of `unit_mib`.
double read_memory_mib(const Field& field, double unit_mib);

// Whether the command meets the if_given and unless_given of a variant or of an entry of run_cmd.
bool meets_given_keys(const Field& object, const Invocation& command);

}  // namespace partune::tuner
