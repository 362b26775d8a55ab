// Spec + cluster size -> what a strategy searches.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "search/strategy/strategy.h"
#include "tuner/spec/spec.h"

namespace partune::tuner {

struct Plan {
  search::Problem problem;
  std::map<std::string, std::int64_t> ruled_out;  // by static rule
  std::vector<std::string> warnings;              // such as listed values that cannot be used
  std::vector<search::RuledOut> dropped;  // rows of configs_csv, and what the estimator rejected
  std::map<std::string, double> estimated_memory_mib;  // the estimator's, by Config::identity()
};

// `found` holds the cluster's size and whatever the devices told us; the file's `cluster` object
// overrides it and the table of accelerators fills the gaps. There may be no candidates.
// While the batch is unknown, they are those of the search for it.
Plan make_plan(const Spec& spec, const search::Hardware& found);

std::string describe_batch(const Spec& spec);  // "global batch 64"

// The first `limit` configurations that were ruled out before any trial, for the record.
std::vector<search::RuledOut> list_ruled_out(const Spec& spec, const Plan& plan, std::size_t limit);

// Says which rules removed them all.
std::string explain_no_candidates(const Spec& spec, const Plan& plan);

// Throws InputError with that explanation if the plan has no candidates.
void require_candidates(const Spec& spec, const Plan& plan);

}  // namespace partune::tuner
