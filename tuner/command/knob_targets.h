// The settings of a command, its files and its parser that may be knobs, and how each is written.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/strategy/training.h"
#include "tuner/invocation/draft.h"

namespace partune::tuner {

// Where a knob's value goes.
struct KnobTarget {
  std::string name;  // in small letters with underscores, and dots between its sections
  Place place;
  search::Value own;  // as the script has it
  // Flags without a value, each of which is there if the knob has the value beside it.
  std::vector<search::Setting> switches;
  std::vector<std::string> choices;
  bool is_traced = false;    // its name says nothing, so a trial must show what it does
  bool is_new = false;       // only the parser has it
  std::string follows_flag;  // of an override that must, such as --cfg-options

  bool can_take(const search::Value& value) const;
  // `home` is the file that takes options which the command lacks.
  void write(search::Value value, const std::optional<std::string>& home, Draft& draft) const;
};

// As a DeclaredOption holds it.
search::Value json_value(const std::string& json);

// 0 unless it is a positive whole number.
std::int64_t count_in(const KnobTarget& target);

// A setting that a file or an override gives is changed there, whatever the parser has.
std::vector<KnobTarget> list_targets(const Invocation& command,
                                     const search::ScriptOptions& script);

// Adds those that only their values suggest, for a job that accumulates. A value that may
// pick or count some of the cards in its sight suggests nothing, since a trial might take others.
search::Origins with_origins_by_value(search::Origins origins, const Invocation& command,
                                      std::span<const search::DeclaredOption> options,
                                      const search::Probed& probed, std::size_t cards);

// The largest setting whose name says that it counts the job's steps.
std::optional<KnobTarget> find_length(const Invocation& command,
                                      const search::ScriptOptions& script);

}  // namespace partune::tuner
