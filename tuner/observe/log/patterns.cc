#include "tuner/observe/log/patterns.h"

#include <algorithm>
#include <limits>
#include <span>
#include <stdexcept>

#include "tuner/text/builtin.h"
#include "tuner/text/json.h"

namespace partune::tuner {
namespace {

using Kind = Keyword::Kind;

constexpr std::string_view kRoleNames[] = {"evaluation",        "saving",
                                           "complete",          "closing",
                                           "training_bar",      "other_bar",
                                           "not_memory",        "traceback",
                                           "chained",           "raised",
                                           "exception_name",    "harmless",
                                           "skipped",           "waiting",
                                           "micro_batches",     "whole_step_bar",
                                           "validation_figure", "evaluation_bar_end"};
constexpr std::string_view kWeightNames[] = {"echo",   "mention",   "follower",  "timeout",
                                             "crash",  "exception", "diagnosis", "host_memory",
                                             "device", "hardware"};

void require(bool holds, const std::string& problem) {
  if (!holds) throw std::logic_error("log_patterns.json: " + problem);
}

template <typename Enum>
Enum named(std::span<const std::string_view> names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "nothing is named " + name);
  return static_cast<Enum>(found - names.begin());
}

std::unique_ptr<RE2> compile(const Json& row, const char* key) {
  if (!row.contains(key)) return nullptr;
  RE2::Options options(RE2::Quiet);
  options.set_encoding(RE2::Options::EncodingLatin1);  // so that '.' matches any byte
  auto regex = std::make_unique<RE2>(row[key].get<std::string>(), options);
  require(regex->ok(), regex->error());
  return regex;
}

void add_keyword(Patterns& table, const std::string& text, Keyword keyword) {
  require(text.size() >= KeywordIndex<Keyword>::kShortestKeyword, text + " is too short");
  table.keywords.add(text, keyword);
}

// Spaces may stand for a key's underscores.
void add_key(Patterns& table, std::string key, Keyword keyword) {
  add_keyword(table, key, keyword);
  if (key.find('_') == std::string::npos) return;
  std::ranges::replace(key, '_', ' ');
  add_keyword(table, key, keyword);
}

Rule& add_rule(Patterns& table, const Json& row, Role role) {
  const std::size_t index = table.rules.size();
  require(index < std::numeric_limits<RuleSet>::digits, "too many rules");
  table.rules_by_role[static_cast<std::size_t>(role)] |= RuleSet{1} << index;
  if (!row.contains("keywords")) table.rules_without_keywords |= RuleSet{1} << index;
  for (const Json& keyword : row.value("keywords", Json::array())) {
    add_keyword(table, keyword, {Kind::kRule, index});
  }
  table.rules.push_back({compile(row, "regex"), compile(row, "unless")});
  return table.rules.back();
}

void add_failure(Patterns& table, const Json& row) {
  Rule& rule = add_rule(table, row, Role::kFailure);
  const auto outcome = search::parse_outcome(row.at("outcome").get<std::string>());
  require(outcome.has_value(), "no outcome is named " + row.at("outcome").dump());
  const auto cause = search::Cause::parse(row.at("cause").get<std::string>());
  require(cause.has_value(), "no cause is named " + row.at("cause").dump());
  rule.failure = {.outcome = *outcome,
                  .cause = *cause,
                  .evidence = row.value("preface", ""),
                  .weight = named<Weight>(kWeightNames, row.at("weight"))};
  rule.only_raised = row.value("only_raised", false);
}

void add_keys(Patterns& table, const Json& file) {
  for (const Json& row : file.at("step_keys")) {
    add_key(table, row.at("key"), {Kind::kStep, table.step_keys.size()});
    table.step_keys.push_back({row.value("needs_epoch", false)});
  }
  for (const Json& key : file.at("epoch_keys")) add_key(table, key, {Kind::kEpoch, 0});
  for (const Json& key : file.at("loss_keys")) add_key(table, key, {Kind::kLoss, 0});
  for (const Json& key : file.at("gradient_keys")) add_key(table, key, {Kind::kGradient, 0});
  for (const Json& row : file.at("memory_keys")) {
    add_key(table, row.at("key"), {Kind::kMemory, table.memory_keys.size()});
    MemoryKey key{.reserved = row.at("kind") == "reserved",
                  .followed_by = row.value("followed_by", ""),
                  .heads_column = row.value("heads_column", false),
                  .decimal = row.value("decimal", false),
                  .line = compile(row, "line")};
    if (row.contains("unit_mib")) key.unit_mib = row["unit_mib"].get<double>();
    table.memory_keys.push_back(std::move(key));
  }
  for (const Json& row : file.at("skip_keys")) {
    add_key(table, row.at("key"), {Kind::kSkip, table.skip_keys.size()});
    table.skip_keys.push_back({row.value("so_far", false)});
  }
  const Json& words = file.at("loss_words");
  words.at("training").get_to(table.training_loss_words);
  words.at("other").get_to(table.other_loss_words);
  words.at("evaluation").get_to(table.evaluation_words);
}

Patterns load() {
  const Json file = Json::parse(builtin_file("log_patterns.json"));
  Patterns table;
  add_keys(table, file);
  for (const Json& row : file.at("lines")) {
    add_rule(table, row, named<Role>(kRoleNames, row.at("role")));
  }
  for (const Json& row : file.at("failures")) add_failure(table, row);
  table.running_rates = compile(file, "running_rates");
  table.running_times = compile(file, "running_times");
  return table;
}

}  // namespace

bool Rule::matches(std::string_view text) const {
  return (!regex || RE2::PartialMatch(text, *regex)) &&
         !(unless && RE2::PartialMatch(text, *unless));
}

const Patterns& patterns() {
  static const Patterns table = load();
  return table;
}

}  // namespace partune::tuner
