// Everything that a sweep works out, and checks, before it runs or records anything.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launcher/launch.h"
#include "launcher/process/device_monitor.h"
#include "storage/records.h"
#include "tuner/spec/problem.h"
#include "tuner/sweep/job_setup.h"
#include "tuner/sweep/nodes/messages.h"

namespace partune::tuner {

class PreparedSweep {
 public:
  // Prints the warnings that it comes across. The spec and allocation must outlive it. Throws
  // InputError or launcher::UsageError.
  PreparedSweep(const Spec& spec, const Allocation& allocation,
                const std::filesystem::path& folder);
  PreparedSweep(const PreparedSweep&) = delete;

  const JobSetup& setup() const { return setup_; }
  Plan& plan() { return plan_; }

  void add_warm_starts(const std::vector<std::string>& databases);

  // What the nodes of one sweep compare.
  Hello introduction() const;

  // This invocation, as it goes on record.
  storage::Run describe_run() const;

  // Of the candidates that the script cannot tell apart, keeps one in the plan (one that has been
  // tried, if there is any) and returns the others.
  std::vector<search::RuledOut> remove_duplicates(const search::History& history);

 private:
  storage::Facts defining_facts() const;

  const launcher::JobShape& shape_;
  std::vector<launcher::GpuInfo> gpus_;
  Plan plan_;
  CommandBuilder commands_;
  JobSetup setup_;
};

}  // namespace partune::tuner
