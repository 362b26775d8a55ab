// Python's argparse is imitated by hand: no C++ parser has its prefixes and its end of options.
#include "launcher/flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "launcher/text.h"

namespace partune::launcher {
namespace {

using Spellings = std::map<std::string, Flag>;

Spellings all_spellings(std::span<const ExtraFlag> extra_flags) {
  Spellings spellings{{"help", {.name = "help"}}};
  for (const Flag& flag : launcher_flags()) spellings.emplace(flag.name, flag);
  for (const std::string kind : {"gpus", "npus", "xpus"}) {
    spellings[kind] = spellings.at("devices");
    spellings["selected_" + kind] = {"devices", "LIST", "", "", FlagOrigin::kLegacy};
  }
  for (const ExtraFlag& flag : extra_flags) {
    spellings[flag.name] = {flag.name, flag.value_name, "", flag.help, FlagOrigin::kExtra};
  }
  return spellings;
}

std::string suggestion(const Spellings& spellings, const std::string& name) {
  const auto distance = [&](const auto& entry) { return edit_distance(name, entry.first); };
  const auto nearest = std::ranges::min_element(spellings, {}, distance);
  if (distance(*nearest) <= std::max<std::size_t>(2, name.size() / 3)) {
    return fmt::format("did you mean --{}?", nearest->first);
  }
  return "the script's own flags go after its name; see `partune launch --help`";
}

// Paddle's parser does not know these, so they lead to its legacy launcher, which detects the
// cloud.
const Flag* old_cloud_flag(const std::string& name) {
  static const std::map<std::string, Flag> kOldCloudFlags{
      {"started_port", {"start_port", "PORT", "", "", FlagOrigin::kLegacy}},
      {"cluster_node_ips", {"ips", "LIST", "", "", FlagOrigin::kLegacy}},
      {"node_ip", {"host", "ADDRESS", "", "", FlagOrigin::kLegacy}},
      {"use_paddlecloud", {"use_paddlecloud", "", "", "", FlagOrigin::kLegacy}}};
  const auto found = kOldCloudFlags.find(name);
  return found == kOldCloudFlags.end() ? nullptr : &found->second;
}

const Flag& find_flag(const Spellings& spellings, std::string name) {
  std::ranges::replace(name, '-', '_');
  if (spellings.contains(name)) return spellings.at(name);
  if (const Flag* flag = old_cloud_flag(name)) return *flag;
  // Paddle's flags come first and torchrun's last, so that a newer one spoils no older prefix.
  const auto seniority = [](const Flag& flag) {
    if (flag.origin == FlagOrigin::kPaddle) return 0;
    return flag.origin == FlagOrigin::kTorchrun ? 2 : 1;
  };
  for (const int newest : {0, 1, 2}) {
    std::vector<std::string> matches;
    for (const auto& [spelling, flag] : spellings) {
      if (seniority(flag) > newest) continue;
      if (spelling.starts_with(name)) matches.push_back(spelling);
    }
    if (matches.size() == 1) return spellings.at(matches.front());
    if (matches.size() > 1) {
      throw UsageError(fmt::format("--{} is ambiguous: write --{}", name, join(matches, " or --")));
    }
  }
  throw UsageError(fmt::format("unknown flag --{}; {}", name, suggestion(spellings, name)));
}

// Takes one flag and its value off the front of the words.
void take_flag(std::span<const std::string>& words, const Spellings& spellings,
               ParsedWords& parsed) {
  const std::string& word = words.front();
  words = words.subspan(1);
  const bool is_short = word.starts_with("-r") || word.starts_with("-t");
  if (!is_short && !word.starts_with("--")) {
    throw UsageError(fmt::format("unknown flag {}; flags begin with two dashes", word));
  }
  const std::size_t equals = word.find('=');
  const Flag& flag = is_short ? spellings.at(word[1] == 'r' ? "redirects" : "tee")
                              : find_flag(spellings, word.substr(0, equals).substr(2));
  const std::string name(flag.name);
  if (flag.origin == FlagOrigin::kRefused)
    throw UsageError(fmt::format("--{}: {}", name, flag.help));

  const bool is_switch = flag.value_name.empty();
  std::string value = "true";
  const bool is_torchruns = flag.origin == FlagOrigin::kTorchrun;
  if (is_short && word.size() > 2) {
    value = word.substr(equals == 2 ? 3 : 2);
    if (value.empty() || std::isdigit(static_cast<unsigned char>(value.front())) == 0)
      throw UsageError(fmt::format("unknown flag {}; flags begin with two dashes", word));
  } else if (equals != std::string::npos) {
    value = word.substr(equals + 1);
  } else if (!is_switch && (words.empty() || words.front().starts_with("--"))) {
    throw UsageError(fmt::format("--{0} needs a value: --{0} {1}", name, flag.value_name));
  } else if (!is_switch || (!is_torchruns && words.size() > 1 && to_bool(words.front()))) {
    value = words.front();  // Paddle's users write a value after every flag
    words = words.subspan(1);
  }
  if (is_switch && !to_bool(value)) {
    throw UsageError(
        fmt::format("--{} is \"{}\"; give it no value, or true or false", name, value));
  }

  if (name != "host" && name != "rank" && name != "local_addr" && name != "node_rank") {
    parsed.for_any_node.insert(parsed.for_any_node.end(), &word, words.data());
  }
  if (flag.origin == FlagOrigin::kLegacy) {
    parsed.legacy_flags.push_back(word.substr(0, equals));
    if (!parsed.values.contains(name)) parsed.legacy_names.insert(name);
  } else {
    parsed.legacy_names.erase(name);
  }
  if (is_torchruns) parsed.torchrun_flags.push_back(word.substr(0, equals));
  if (flag.origin != FlagOrigin::kExtra) {
    parsed.values[name] = value;
    parsed.plain.insert(parsed.plain.end(), &word, words.data());
  } else if (!is_switch || *to_bool(value)) {
    parsed.extra[name].push_back(is_switch ? "" : value);
  }
}

}  // namespace

ParsedWords parse_words(std::span<const std::string> words,
                        std::span<const ExtraFlag> extra_flags) {
  const Spellings spellings = all_spellings(extra_flags);
  ParsedWords parsed;
  while (!words.empty() && words.front().starts_with('-') && words.front() != "--") {
    if (words.front() == "-h") return {.wants_help = true};
    if (words.front() == "-m" || words.front() == "--module") {  // a switch, as in torchrun
      parsed.values["module"] = "true";
      parsed.for_any_node.push_back(words.front());
      parsed.plain.push_back(words.front());
      words = words.subspan(1);
      continue;
    }
    take_flag(words, spellings, parsed);
    if (parsed.values.contains("help")) return {.wants_help = true};
  }
  parsed.for_any_node.insert(parsed.for_any_node.end(), words.begin(), words.end());
  if (!words.empty() && words.front() == "--") words = words.subspan(1);
  parsed.command.assign(words.begin(), words.end());
  if (!words.empty()) parsed.plain.push_back(words.front());
  if (parsed.command.size() > 1 && parsed.command[1] == "--") {
    parsed.command.erase(parsed.command.begin() + 1);
  }
  return parsed;
}

}  // namespace partune::launcher
