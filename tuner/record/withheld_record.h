// What a run keeps of its withheld values: a salted digest of each, and how to get them again.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/record/withheld.h"

namespace partune::tuner {

// Takes the values out of the run's tuner file and argument files, and adds their digests and the
// typed command. `true_defining` is Run::defining with the values in it.
void record_withheld(const Withheld& withheld, const JobOrigin& origin,
                     const storage::Facts& true_defining, storage::Run& run);

class WithheldRecord {
 public:
  explicit WithheldRecord(const storage::Run& run);

  const std::map<std::string, ValueSource>& sources() const { return sources_; }  // by name
  bool matches(const std::string& name, const std::string& value) const;  // or has no digest
  bool was_empty(const std::string& name) const;

  // The recorded variable behind a reference, which may stand for another spelling of it.
  std::string variable_of(const std::string& reference) const;

  // With references. Its environment has only the variables that were typed in front of it.
  const launcher::Call& typed() const { return typed_; }
  const JobHints& hints() const { return hints_; }
  const Words& own_args() const { return own_args_; }  // that it gave its job; with references

  // A line for each value that is another now, or that is gone: "HF_TOKEN has another value".
  std::vector<std::string> changes(const Withheld& now) const;

 private:
  std::map<std::string, ValueSource> sources_;
  storage::Digests digests_;
  launcher::Call typed_;
  JobHints hints_;
  Words own_args_;
};

// The earlier run, made fit for check_resumable() against `run`: its defining facts differ from
// today's exactly where the true ones do, and show none of today's withheld values.
storage::Run comparable(storage::Run earlier, const storage::Run& run, const Withheld& withheld,
                        const storage::Facts& true_defining);

}  // namespace partune::tuner
