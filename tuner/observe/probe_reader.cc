#include "tuner/observe/probe_reader.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "launcher/environment.h"
#include "launcher/text.h"
#include "search/model/statistics.h"
#include "tuner/text/display.h"
#include "tuner/text/json.h"

namespace partune::tuner {
namespace {

using Figures = ProbeReader::Figures;

constexpr std::int64_t kStepsKept = 40;
constexpr std::size_t kMostIncomplete = 4096;  // a worker that has died completes none

constexpr std::size_t kMostOptions = 10'000;
constexpr double kLargestShareOfEpoch = 0.1;  // in a step; shorter epochs show in the steps

search::DeclaredOption declared_option(const Json& json) {
  search::DeclaredOption option{json.at("flags"), json.at("name"), json.at("value").dump(),
                                json.contains("switches_to") ? json["switches_to"].dump() : "",
                                json.at("choices")};
  if (option.flags.empty()) throw std::invalid_argument("an option has a flag");
  return option;
}

double figure(const Figures& figures, std::string_view name) {
  const auto found = figures.find(name);
  return found == figures.end() ? 0 : found->second;
}

// Replicas hold the same gradient, and shards each a part of it.
double sum_of_distinct(std::vector<double> values) {
  constexpr double kSameGradient = 1e-6;
  std::ranges::sort(values);
  double sum = 0;
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (at == 0 || values[at] - values[at - 1] > kSameGradient * values[at]) sum += values[at];
  }
  return sum;
}

// A larger micro batch is as wide as the widest of those that it joins, and one sample has no
// padding.
search::Curve widths_by_micro_batch(std::vector<double> widths, const search::Probed& probed) {
  constexpr std::size_t kFewestBatches = 4;
  if (widths.size() < kFewestBatches || std::ranges::min(widths) == std::ranges::max(widths) ||
      std::ranges::min(widths) <= 0 || probed.tokens_per_step <= 0)
    return {};
  search::Curve curve;
  auto size = static_cast<std::int64_t>(probed.micro_batch);
  if (size > 1) curve.push_back({1, probed.tokens_per_step / probed.samples_per_step});
  for (; widths.size() >= kFewestBatches; size *= 2) {
    curve.push_back({size, std::reduce(widths.begin(), widths.end()) / widths.size()});
    for (std::size_t at = 0; at < widths.size() / 2; ++at)
      widths[at] = std::max(widths[2 * at], widths[2 * at + 1]);
    widths.resize(widths.size() / 2);
  }
  return curve;
}

}  // namespace

std::optional<ProbeReader::Step> ProbeReader::read(std::string_view line) try {
  const Json record = parse_shallow(std::string(line), 4);
  if (record.contains("option")) {
    search::DeclaredOption option = declared_option(record["option"]);
    if (options_.size() < kMostOptions && std::ranges::count(options_, option) == 0)
      options_.push_back(std::move(option));
    return std::nullopt;
  }
  const int rank = record.at("rank");
  workers_ = std::max(workers_, record.at("workers").get<int>());
  if (record.contains("error")) error_ = printable(record["error"].get<std::string>());
  if (record.contains("origins")) origins_ = record["origins"].get<search::Origins>();
  for (const Json& point : record.value("rates_ahead", Json::array()))
    probed_.rates_ahead.push_back({point.at(0), point.at(1)});
  if (rank == 0) {
    for (const Json& width : record.value("widths", Json::array())) widths_.push_back(width);
  }
  if (record.contains("facts")) {
    for (const auto& [name, value] : record["facts"].items()) {
      if (name == "optimizer") training_ranks_.insert(rank);
      if (value.is_string()) {
        types_[name] = printable(value.get<std::string>());
      } else if (rank == 0 || !facts_.contains(name) || name == "met_network") {
        facts_[name] = value.is_boolean() ? value.get<bool>() : value.get<double>();
      }
    }
  }
  const std::int64_t number = record.value("step", 0.0);
  if (number <= last_step_ || incomplete_.size() > kMostIncomplete) return std::nullopt;
  const auto step = incomplete_.try_emplace(number).first;
  step->second[rank] = record.get<Figures>();
  if (step->second.size() < training_ranks_.size()) return std::nullopt;
  const Step whole = combine(last_step_ = number, step->second);
  incomplete_.erase(incomplete_.begin(), std::next(step));
  return whole;
} catch (const std::exception&) {
  return std::nullopt;
}

ProbeReader::Step ProbeReader::combine(std::int64_t number, const std::map<int, Figures>& by_rank) {
  const bool is_split = workers_per_replica_ > 1;
  Step step{number};
  Figures whole;  // first the mean worker's
  std::map<std::string, std::vector<double>> squares;
  for (const auto& [rank, figures] : by_rank) {
    step.reserved_mib = std::max(step.reserved_mib, figure(figures, "reserved_mib"));
    step.allocated_mib = std::max(step.allocated_mib, figure(figures, "allocated_mib"));
    if (is_split && rank != by_rank.begin()->first) continue;
    for (const auto& [name, value] : figures) {
      whole[name] += value / (is_split ? 1 : by_rank.size());
      if (name.ends_with("squares")) squares[name].push_back(value);
    }
  }
  for (const auto& [name, values] : squares) whole[name] = sum_of_distinct(values);
  for (auto& [name, value] : whole) {
    if (launcher::is_listed(name, "samples,elements,tokens,positions,data"))
      value *= 1.0 * workers_ / workers_per_replica_;
  }
  if (is_split) {
    std::erase_if(whole, [](const auto& each) {
      return !launcher::is_listed(each.first,
                                  "samples,micro_batch,passes,rate,copy_moves,seconds,wait_s,"
                                  "communication_s,optimizer_s,paused,"
                                  "epoch_share,share_of_restart_s,restarted");
    });
  }
  // A second model may have steps of its own, which the job's samples must pay for too.
  whole["seconds"] += std::exchange(uncounted_s_, 0);
  if (figure(whole, "samples") <= 0) uncounted_s_ = whole["seconds"];
  if (figure(whole, "samples") <= 0 || whole["seconds"] <= 0) return step;
  step.spans_pause = figure(whole, "paused") > 0;
  // A trial sees too few epochs to average what each costs to begin, so every step bears its share.
  if (figure(whole, "epoch_share") < kLargestShareOfEpoch) {
    step.spans_pause |= figure(whole, "restarted") > 0;
    for (const char* name : {"seconds", "wait_s"})
      whole[name] += figure(whole, "share_of_restart_s");
  }
  step.samples_per_s = whole["samples"] / whole["seconds"];
  extend_curves(number, whole);
  // The first step's time is that of the start.
  for (const char* name : {"samples", "tokens", "positions", "passes"})
    totals_[name] += figure(whole, name);
  if (counted_++ > 0 && !step.spans_pause) {
    for (const char* name : {"seconds", "wait_s", "share_of_restart_s", "loading_s"})
      totals_[name] += figure(whole, name);
    if (whole.contains("communication_s"))
      communication_shares_.push_back(whole["communication_s"] / whole["seconds"]);
    if (whole.contains("optimizer_s"))
      optimizer_shares_.push_back(whole["optimizer_s"] / whole["seconds"]);
  }
  return step;
}

void ProbeReader::extend_curves(std::int64_t number, const Figures& whole) {
  if (number > kStepsKept) return;
  const auto add = [&](search::Curve& curve, std::string_view name, auto change) {
    if (whole.contains(name)) curve.push_back({number, change(figure(whole, name))});
  };
  const auto root = [](double squares) { return std::sqrt(squares); };
  add(probed_.samples, "samples", std::identity());
  add(probed_.elements, "elements", std::identity());
  add(probed_.tokens, "tokens", std::identity());
  add(probed_.learning_rate, "rate", std::identity());
  add(probed_.copy_moves, "copy_moves", std::identity());
  add(probed_.data, "data", std::identity());
  add(probed_.loss, "loss", std::identity());
  add(probed_.mean_loss, "loss",
      [&](double sum) { return sum / std::max(1.0, figure(whole, "passes")); });
  add(probed_.norm, "squares", root);
  add(probed_.unclipped_norm, "unclipped_squares", root);
  probed_.micro_batch = std::max(probed_.micro_batch, figure(whole, "micro_batch"));
  batch_counts_.push_back(figure(whole, "batches"));
  pass_counts_.push_back(figure(whole, "passes"));
}

double ProbeReader::fact(std::string_view name) const { return figure(facts_, name); }

std::optional<search::Probed> ProbeReader::summary() const {
  if (probed_.samples.empty()) return std::nullopt;
  search::Probed probed = probed_;
  probed.workers = workers_;
  const auto share = [&](const char* part, const char* whole) {
    return figure(totals_, whole) > 0 ? figure(totals_, part) / figure(totals_, whole) : 0;
  };
  std::vector<double> sizes;
  for (const search::CurvePoint& point : probed.samples) sizes.push_back(point.value);
  probed.samples_per_step = search::median(sizes);  // an epoch's last step may be short
  probed.tokens_per_step = share("tokens", "samples") * probed.samples_per_step;
  probed.padding_share = probed.tokens.empty() ? 0 : 1 - share("tokens", "positions");
  probed.data_wait_share = std::min(1.0, share("wait_s", "seconds"));
  probed.restart_share = std::min(probed.data_wait_share, share("share_of_restart_s", "seconds"));
  probed.loading_share = std::min(1.0, share("loading_s", "seconds"));
  // An epoch may end in a short step, and one may hold updates that a loss scaler has skipped.
  std::vector<double> passes = pass_counts_;
  std::ranges::sort(passes);
  probed.passes = passes[passes.size() * 2 / 3];
  probed.batches = search::median(batch_counts_);
  probed.widths = widths_by_micro_batch(widths_, probed);
  probed.cached_s = fact("cached_s");
  probed.loader_workers = static_cast<int>(std::clamp(fact("loader_workers"), 0.0, 1e6));
  if (!optimizer_shares_.empty())
    probed.optimizer_share =
        std::clamp(search::median(optimizer_shares_), 0.0, 1 - probed.data_wait_share);
  if (!communication_shares_.empty())
    probed.communication_share =
        std::clamp(search::median(communication_shares_), 0.0,
                   std::max(0.0, 1 - probed.data_wait_share - probed.optimizer_share));
  probed.loader_line = launcher::lookup(types_, "loader_line").value_or("");
  probed.job_steps = planned_steps();
  probed.has_trainer = probed.job_steps > 0;
  // Otherwise the data set holds whole batches.
  if (figure(facts_, "loader_batch") == probed.micro_batch)
    probed.data_set_samples = figure(facts_, "loader_samples");
  probed.workers_share_file = has("workers_share_file");
  probed.sets_rate_per_pass = has("sets_rate_per_pass");
  probed.rate_counter = launcher::lookup(types_, "rate_counter");
  probed.streams = has("streams");
  probed.parameters = figure(facts_, "parameters");
  probed.has_batch_norm = has("batch_norm");
  probed.is_random = has("is_random") || !facts_.contains("is_random");
  if (has("recomputes") || (facts_.contains("recomputes") && !has("is_compiled")))
    probed.recomputes = has("recomputes");
  probed.precision = launcher::lookup(types_, "weights").value_or("");
  const std::string autocast = launcher::lookup(types_, "autocast").value_or(probed.precision);
  if (autocast != probed.precision) probed.precision = autocast + " over " + probed.precision;
  // Its loss is multiplied by a scale that moves.
  if (autocast == "float16") probed.loss = probed.mean_loss = {};
  return probed;
}

}  // namespace partune::tuner
