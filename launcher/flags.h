// The table of flags, and the words of a command line sorted by it.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/options.h"

namespace partune::launcher {

enum class FlagOrigin {
  kPaddle,
  kOurs,
  kTorchrun,  // those that Paddle lacks
  kLegacy,    // selects the legacy launcher
  kRefused,   // the help says why
  kExtra,
};

// Begins the help of a flag that is accepted with a warning.
constexpr std::string_view kNoEffect = "no effect";

struct Flag {
  std::string_view name;
  std::string_view value_name;  // empty for a switch
  std::string_view variable;    // that overrides it
  std::string_view help;
  FlagOrigin origin = FlagOrigin::kPaddle;
};

std::span<const Flag> launcher_flags();

struct ParsedWords {
  bool wants_help = false;
  std::map<std::string, std::string> values;  // by the name in the table; the last one given
  std::map<std::string, std::vector<std::string>> extra;
  std::vector<std::string> legacy_flags;    // those given that only the legacy launcher knows
  std::vector<std::string> torchrun_flags;  // likewise
  std::set<std::string> legacy_names;       // of the values that only legacy flags gave
  std::vector<std::string> command;         // the script and its arguments
  std::vector<std::string> for_any_node;    // all the words, but for --host and --rank
  std::vector<std::string> plain;           // the launcher's own flags, and the script
};

// Throws UsageError.
ParsedWords parse_words(std::span<const std::string> words, std::span<const ExtraFlag> extra_flags);

std::string help_text(std::span<const ExtraFlag> extra_flags);

}  // namespace partune::launcher
