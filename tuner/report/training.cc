#include "tuner/report/training.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "tuner/record/resume.h"
#include "tuner/record/user_command.h"
#include "tuner/report/progress.h"
#include "tuner/report/wording.h"
#include "tuner/spec/metric.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using search::Dim;
using search::Standing;
using search::TrainingChange;

const std::optional<search::Probed>& probed(const Report& report, const Standing& standing) {
  return report.trial(standing.typical_trial_id).result->training.probed;
}

const Standing* own_standing(const Report& report) {
  const std::optional<std::size_t>& place = report.ranking.baseline_place;
  return place ? &report.ranking.standings[*place] : nullptr;
}

std::string describe_difference(const Report& report, const Standing& standing,
                                const TrainingChange& difference) {
  const std::string own = format_number(difference.own);
  const std::string other = format_number(difference.other);
  const auto in_place_of_own = [&](const char* start, const char* unit = "") {
    return fmt::format("{} {}{}, not {}", start, other, unit, own);
  };
  switch (difference.kind) {
    case TrainingChange::kBatch: return in_place_of_own("a step has", " samples");
    case TrainingChange::kTokens: return in_place_of_own("a step has", " tokens");
    case TrainingChange::kDroppedBatches:
      return fmt::format("it ran out of memory and went on {}, so it drops batches",
                         count_of(difference.other, "time"));
    case TrainingChange::kLength: return in_place_of_own("it plans", " steps");
    case TrainingChange::kSamples:
      return fmt::format("it trains on {} samples in all",
                         difference.other > difference.own ? "more" : "fewer");
    case TrainingChange::kLearningRate:
      return in_place_of_own("at the same step its learning rate is");
    case TrainingChange::kSchedule:
      for (const Standing* each : {own_standing(report), &standing}) {
        if (const auto& counter = probed(report, *each)->rate_counter; counter > "")
          return fmt::format(
              "its learning rate seems to go by the script's `{}`, which counts micro batches, and "
              "so would change at other steps",
              *counter);
      }
      return "the script may count its learning rate's schedule in micro batches, which would then "
             "run at another pace";
    case TrainingChange::kEma:
      return "the script updates a copy of its weights, such as an EMA, by micro batches, so "
             "that copy would follow at another pace";
    case TrainingChange::kLoss: return in_place_of_own("at the same steps its loss is");
    case TrainingChange::kGradient:
      return in_place_of_own("at the same steps its gradient norm is");
    case TrainingChange::kBatchNorm: return in_place_of_own("BatchNorm sees", " samples at once");
    case TrainingChange::kPrecision:
      return fmt::format("its precision is {}, not {}", probed(report, standing)->precision,
                         probed(report, *own_standing(report))->precision);
    case TrainingChange::kOrder:
      return probed(report, standing) && probed(report, standing)->streams
                 ? "it takes the data in another order, and several loader workers may each repeat "
                   "the whole stream, and may cost more to start in each epoch than they save"
                 : "it takes the data in another order";
    case TrainingChange::kNumerics: return "it computes with fewer digits";
    case TrainingChange::kCache:
      return "the data set keeps its samples in memory and loader workers lose them, so that gain "
             "may end with the first epoch";
    case TrainingChange::kSharedFile:
      return "its loader workers read one open file at once, and so may get each other's data "
             "unless each opens the file itself";
    case TrainingChange::kStartUp:
      return fmt::format("it starts {} later, and saves only {} over the planned steps",
                         format_duration(difference.other), format_duration(difference.own));
    case TrainingChange::kMemory: break;
  }
  return fmt::format(
      "it uses {} of {}, which leaves too little memory for phases that could not be rehearsed",
      format_memory(difference.other), format_memory(*report.run.goal.device_memory_mib));
}

// The winner's phases, each with whether it was rehearsed.
std::vector<std::string> phases_that(const Report& report, bool were_rehearsed) {
  if (report.winner() == nullptr || report.ranking.baseline_place.value_or(0) == 0) return {};
  const search::Phases* seen = report.winner()->phases();
  const search::Phases phases = seen != nullptr ? *seen : search::Phases{};
  std::vector<std::string> names;
  if (phases.longest_sample == were_rehearsed) names.emplace_back("the longest sample");
  if (were_rehearsed ? phases.evaluation : phases.may_hide_evaluation())
    names.emplace_back("an evaluation");
  if (were_rehearsed && !phases.saved_bytes.empty()) names.emplace_back("saving");
  if (phases.end == were_rehearsed) names.emplace_back("the end of the job");
  return names;
}

bool is_split_otherwise(const search::Config& one, const search::Config& other) {
  return std::ranges::any_of(
      std::array{Dim::kMp, Dim::kPp, Dim::kVpp, Dim::kEp, Dim::kEtp, Dim::kSharding, Dim::kStage},
      [&](Dim dim) { return one[dim] != other[dim]; });
}

// A trial that the probe did not see may have been the one.
void add_what_no_trial_changed(const Report& report, const search::Probed& seen,
                               std::vector<std::string>& lines) {
  const auto all_share = [&](auto search::Probed::* figure) {
    return std::ranges::all_of(report.trials, [&](const storage::Trial& each) {
      return each.result && each.result->training.probed &&
             *each.result->training.probed.*figure == seen.*figure;
    });
  };
  if (seen.batches > 1 && seen.passes > 1 && all_share(&search::Probed::micro_batch)) {
    lines.push_back(
        fmt::format("a step has {0:g} micro batches of {1:g}, and partune found no setting for "
                    "them. Larger ones are often faster; name the two settings with --vary "
                    "BATCH:ACCUMULATION={1:g}:{0:g},{2:g}:1",
                    seen.batches, seen.micro_batch, seen.batches * seen.micro_batch));
  }
  if (seen.recomputes == true && all_share(&search::Probed::recomputes)) {
    lines.emplace_back(
        "the job recomputes its activations, and partune found no setting for that. If they fit "
        "in memory, it is faster without; name the setting with --vary NAME=true,false");
  }
}

void add_what_only_code_can_change(const Report& report, std::vector<std::string>& lines) {
  constexpr double kWaitWorthMending = 0.1;
  if (!report.has_finished() || describe_early_stop(report)) return;  // a setting may yet do it
  const std::optional<search::Probed>& seen = probed(report, *report.winner());
  const bool has_others = std::ranges::any_of(report.trials, [&](const storage::Trial& each) {
    return each.config.identity() != report.winner()->config.identity();
  });
  const bool were_workers_tried =
      std::ranges::any_of(report.ranking.standings, [&](const Standing& each) {
        return seen && probed(report, each) &&
               probed(report, each)->loader_workers != seen->loader_workers;
      });
  // Such a trial shows nothing of its workers, and they may be what ended it.
  const bool has_crash = std::ranges::any_of(report.trials, [](const storage::Trial& each) {
    return each.result && each.result->outcome == search::Outcome::kError;
  });
  if (seen && !seen->loader_line.empty() && !were_workers_tried && !has_crash &&
      seen->data_wait_share >= kWaitWorthMending && seen->data_wait_share < 1) {
    lines.push_back(fmt::format(
        "the DataLoader at {} has {}, and no setting that partune found changes that. With {} "
        "there, the job may be up to {:.1f}x as fast again",
        seen->loader_line,
        seen->loader_workers == 0 ? "no workers" : count_of(seen->loader_workers, "worker"),
        seen->waits_for_restarts() ? "fewer or persistent workers" : "a higher num_workers",
        1 / (1 - seen->data_wait_share)));
  }
  if (seen && report.run.candidate_count == 1) add_what_no_trial_changed(report, *seen, lines);
  if (!has_others && report.run.candidate_count == 1)
    lines.emplace_back(
        "partune found no other setting worth a trial. Name one with --vary NAME=A,B, or two that "
        "belong together with --vary BATCH:ACCUMULATION=4:8,8:4");
}

// In seconds for each of its samples.
std::vector<std::pair<const char*, double>> parts_of_step(const Report& report,
                                                          const Standing& standing) {
  const search::Probed& seen = *probed(report, standing);
  const double step_s = report.trial(standing.typical_trial_id).result->step_s.value_or(0);
  const double communication = seen.communication_share.value_or(0);
  const double passes = 1 - seen.data_wait_share - seen.optimizer_share - communication;
  const bool is_mixed =
      std::max(report.run.hardware.gpu_count(), seen.workers) > 1 && !seen.communication_share;
  return {{"waiting for data", step_s * seen.data_wait_share},
          {"computing on padding", step_s * passes * seen.padding_share},
          {is_mixed ? "computing and communicating" : "computing",
           step_s * passes * (1 - seen.padding_share)},
          {"waiting for other workers", step_s * communication},
          {"in the optimizer", step_s * seen.optimizer_share}};
}

// A smaller number may buy a shorter step with less work, under whatever name.
void add_uncounted_work(const Report& report, const Standing& own,
                        std::vector<std::string>& lines) {
  const storage::Run& run = report.run;
  if (probed(report, own) || !counts_steps(run.metric_name, run.goal.direction) ||
      !run.settings.measuring.step_unit.empty())
    return;
  for (const auto& [name, value] : report.winner()->config.extras()) {
    const auto number = [](const search::Value& each) {
      return parse_number(search::to_text(each));
    };
    if (!number(value) || !(number(value) < number(own.config.get(name)))) continue;
    lines.push_back(fmt::format(
        "nothing counted the samples in a step. If a smaller {0} means less work in a step, this "
        "is no gain; pass --step {0} if so, or --step global_batch if not",
        name));
  }
}

void add_counts_of_micro_batches(const Report& report, const Standing& own,
                                 std::vector<std::string>& lines) {
  const auto& usual = probed(report, own);
  const auto& seen = probed(report, *report.winner());
  const search::Phases* phases = report.winner()->phases();
  if (!usual || !seen || usual->has_trainer || own.config.has_layout() ||
      usual->micro_batch == seen->micro_batch)
    return;
  if (phases == nullptr || !phases->end) {
    lines.emplace_back(
        "partune could not see where this job ends. If the script counts its length in micro "
        "batches, and not in steps or epochs, change that length along with the micro batch");
  }
  if (usual->passes != seen->passes) {
    lines.push_back(
        fmt::format("the micro batches in a step are now {} instead of {}. If your loop counts "
                    "them to evaluate, save or lower the learning rate, scale that too",
                    format_number(seen->passes), format_number(usual->passes)));
  }
}

// A setting that a new release has renamed is often ignored without a word.
void add_idle_settings(const Report& report, const Standing& own, std::vector<std::string>& lines) {
  std::set<std::string> idle;
  for (const Standing& each : report.ranking.standings) {
    const auto& seen = probed(report, each);
    const auto& usual = probed(report, own);
    if (!seen || !usual || !each.config.has_layout()) continue;
    const auto is_selective = [](const Standing& one) {
      const search::Value granularity = one.config.get("recompute_granularity");
      return one.config[Dim::kRecompute] != 0 && !search::is_null(granularity) &&
             search::to_text(granularity) != "full";
    };
    if (own.config.has(Dim::kRecompute) &&
        each.config[Dim::kRecompute] != own.config[Dim::kRecompute] && seen->recomputes &&
        seen->recomputes == usual->recomputes && !is_selective(each) && !is_selective(own))
      idle.insert(fmt::format("use_recompute changed nothing: {} recomputed with it and without",
                              *seen->recomputes ? "layers were" : "no layer was"));
    if (each.config[Dim::kMicroBatch] != own.config[Dim::kMicroBatch] && seen->tokens.empty() &&
        seen->micro_batch == usual->micro_batch)
      idle.insert(fmt::format("micro_batch_size changed nothing: the model got {} samples at once",
                              format_number(seen->micro_batch)));
  }
  for (const std::string& line : idle)
    lines.push_back(line + ". The job may call that setting otherwise; if so, name it with --vary");
}

}  // namespace

std::vector<std::string> describe_differences(const Report& report, const Standing& standing) {
  std::vector<std::string> texts;
  texts.reserve(standing.differences.size());
  for (const TrainingChange& each : search::causes_among(standing.differences))
    texts.push_back(describe_difference(report, standing, each));
  return texts;
}

std::vector<Offer> offers(const Report& report) {
  constexpr double kLeastGainOffered = 0.05;  // nobody changes the training for less
  const Standing* own = own_standing(report);
  if (own == nullptr || report.winner() == nullptr) return {};
  const search::Direction direction = report.run.goal.direction;
  std::vector<Offer> found;
  for (const Standing& each : report.ranking.standings) {
    Standing allowed = each;
    allowed.is_other_training = false;
    if (!each.is_other_training || !allowed.is_safe() ||
        search::margin_between(each, *report.winner(), direction).lead < kLeastGainOffered)
      continue;
    std::vector<std::string> names;
    names.reserve(each.differences.size());
    for (const TrainingChange& difference : search::causes_among(each.differences))
      names.emplace_back(search::kDifferenceNames[difference.kind]);
    const std::string flags = join(names, " --allow ");
    if (std::ranges::count(found, flags, &Offer::allowed_by) > 0) continue;
    const auto launch = report.offer_launches.find(each.typical_trial_id);
    found.push_back(
        {&each, report.label(each.config), search::margin_between(each, *own, direction),
         describe_differences(report, each), flags,
         launch == report.offer_launches.end() ? "" : user_command(report.run, launch->second)});
  }
  return found;
}

std::string describe(const Offer& offer) {
  return fmt::format(
      "{} is {:.2f}x as fast as your command, but {}. To let it win, pass --allow {}", offer.label,
      1 + offer.gain.lead, join(offer.changes, "; "), offer.allowed_by);
}

std::string why_rehearsal_failed(const Standing& standing) {
  if (standing.unsaved)
    return fmt::format("in its rehearsal it did not save {} as your command does",
                       *standing.unsaved);
  return fmt::format("its rehearsal ended in {}", to_string(standing.rehearsal->outcome));
}

std::vector<std::string> rehearsed_phases(const Report& report) {
  return phases_that(report, true);
}

std::vector<std::string> unrehearsed_phases(const Report& report) {
  return phases_that(report, false);
}

std::vector<std::string> caveats_of_training(const Report& report) {
  constexpr double kFullEnoughToWarn = 0.8;
  const Standing& winner = *report.winner();
  const Standing* own = own_standing(report);
  std::vector<std::string> lines;
  if (!winner.differences.empty())
    lines.push_back("the winner changes the training: " +
                    join(describe_differences(report, winner), "; "));
  const std::int64_t dropped =
      report.trial(winner.typical_trial_id).result->training.dropped_batches;
  if (dropped > 0 && winner.differences.empty())
    lines.push_back(fmt::format("it ran out of memory and went on {}, so it may drop batches",
                                count_of(dropped, "time")));
  if (report.run.notes.contains(kCheckpointNote) &&
      (own == nullptr || is_split_otherwise(winner.config, own->config)))
    lines.push_back(report.run.notes.at(kCheckpointNote));
  if (own == nullptr) return lines;
  if (winner.rehearsal && winner.phases() == nullptr && !winner.failed_rehearsal) {
    lines.push_back(
        fmt::format("its rehearsal ended in {}, which may not be the doing of its settings; "
                    "`partune report` lists the logs",
                    to_string(winner.rehearsal->outcome)));
  }
  const std::optional<double>& device_mib = report.run.goal.device_memory_mib;
  if (device_mib && winner.peak_memory_mib > own->peak_memory_mib &&
      !unrehearsed_phases(report).empty() &&
      winner.peak_memory_mib > kFullEnoughToWarn * *device_mib) {
    lines.push_back(
        fmt::format("it fills {:.0f}% of the device, more than your command does, so it may "
                    "run out of memory in what was not rehearsed",
                    100 * *winner.peak_memory_mib / *device_mib));
  }
  add_what_only_code_can_change(report, lines);
  add_uncounted_work(report, *own, lines);
  add_counts_of_micro_batches(report, *own, lines);
  add_idle_settings(report, *own, lines);
  return lines;
}

std::string describe_unrehearsed(const Report& report) {
  const Words left = unrehearsed_phases(report);
  if (left.empty()) return "";
  return join(left, ", ") + (report.winner()->rehearsal ? ", which no rehearsal could reach"
                                                        : ", since it was not rehearsed");
}

std::string describe_diagnosis(const Report& report) {
  const Standing* own = own_standing(report);
  if (own == nullptr || !probed(report, *own) || !probed(report, *report.winner())) return "";
  const auto before = parts_of_step(report, *own);
  auto after = parts_of_step(report, *report.winner());
  constexpr std::size_t kPadding = 1;  // more of which takes away from what computing has saved
  after[kPadding + 1].second += std::max(0.0, after[kPadding].second - before[kPadding].second);
  double step_s = 0;
  for (const auto& [name, seconds] : before) step_s += seconds;
  if (step_s <= 0) return "";
  Words shares;
  std::size_t most_saved = 0;
  const auto saved_s = [&](std::size_t at) { return before[at].second - after[at].second; };
  for (std::size_t at = 0; at < before.size(); ++at) {
    if (before[at].second >= 0.005 * step_s)
      shares.push_back(
          fmt::format("{:.0f}% {}", 100 * before[at].second / step_s, before[at].first));
    if (saved_s(at) > saved_s(most_saved)) most_saved = at;
  }
  std::string text = "your step is spent " + join(shares, ", ");
  if (own == report.winner()) return text;
  return fmt::format("{}; the winner spends {:.0f}% less {}", text,
                     100 * saved_s(most_saved) / before[most_saved].second,
                     before[most_saved].first);
}

std::string describe_probe(const Report& report) {
  const std::optional<search::Probed>& seen = probed(report, *report.winner());
  if (!seen) return "";
  const std::string tokens =
      seen->tokens.empty()
          ? ""
          : fmt::format(" with {} tokens, and {:.0f}% padding",
                        format_number(seen->tokens_per_step), 100 * seen->padding_share);
  return fmt::format("{}{}; it waits for data {:.0f}% of the time",
                     count_of(std::llround(seen->samples_per_step), "sample"), tokens,
                     100 * seen->data_wait_share);
}

}  // namespace partune::tuner
