#include "launcher/devices/device_usage.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr double kListedNoiseMib = 128;     // less than any CUDA context
constexpr double kUnlistedNoiseMib = 1024;  // the driver's own share varies

using Samples = std::span<const CardSample>;
using Pids = std::set<pid_t>;

double held_mib(const CardSample& sample, const Pids& pids) {
  double total = 0;
  for (const auto& [pid, mib] : sample.process_mib) total += pids.contains(pid) ? mib : 0;
  return total;
}

double listed_mib(const CardSample& sample) {
  double total = 0;
  for (const auto& [pid, mib] : sample.process_mib) total += mib;
  return total;
}

Pids listed_pids(Samples samples) {
  Pids pids;
  for (const CardSample& sample : samples) {
    for (const auto& [pid, mib] : sample.process_mib) pids.insert(pid);
  }
  return pids;
}

// In a container the tool lists the host's ids. Ours are then those that came after the first
// sample; if none did, we were already in it, unless nothing ever moved. That happens if the
// reading before the job has failed.
Pids presumably_ours(Samples samples) {
  Pids pids = listed_pids(samples);
  for (const auto& [pid, mib] : samples.front().process_mib) pids.erase(pid);
  const bool grew = std::ranges::any_of(samples, [&](const CardSample& sample) {
    return listed_mib(sample) > listed_mib(samples.front()) + kListedNoiseMib;
  });
  return pids.empty() && grew ? listed_pids(samples) : pids;
}

bool lists_any(Samples samples, const Pids& ours) {
  return std::ranges::any_of(listed_pids(samples), [&](pid_t pid) { return ours.contains(pid); });
}

bool tool_shows_our_ids(const CardHistories& cards, const Pids& ours) {
  return std::ranges::any_of(cards, [&](const auto& card) { return lists_any(card.second, ours); });
}

double peak_mib(Samples samples, const Pids& ours) {
  const bool nobody_listed = listed_pids(samples).empty();
  const std::optional<double> before = samples.front().used_mib;
  double peak = 0;
  for (const CardSample& sample : samples) {
    peak = std::max(peak, held_mib(sample, ours));
    if (nobody_listed && before && sample.used_mib > *before + kListedNoiseMib) {
      peak = std::max(peak, *sample.used_mib - *before);
    }
  }
  return peak;
}

// On a shared card, two of our processes may well be on two devices.
double largest_process_mib(Samples samples, const Pids& ours) {
  double peak = 0;
  for (const CardSample& sample : samples) {
    for (const auto& [pid, mib] : sample.process_mib) {
      if (ours.contains(pid)) peak = std::max(peak, mib);
    }
  }
  return peak;
}

std::string listed_change(Samples samples, const Pids& ours) {
  const double before = listed_mib(samples.front()) - held_mib(samples.front(), ours);
  for (const CardSample& sample : samples) {
    const double now = listed_mib(sample) - held_mib(sample, ours);
    if (sample.checked && std::abs(now - before) > kListedNoiseMib) {
      return fmt::format("other processes went from {:.0f} to {:.0f} MiB", before, now);
    }
  }
  return {};
}

// Processes of other containers may not be listed at all. The card's total is read between two
// listings, so it can be set against them only when they agree.
std::optional<double> unlisted_growth_mib(Samples samples) {
  const CardSample& first = samples.front();
  if (!first.used_mib) return std::nullopt;
  const double before = std::max(0.0, *first.used_mib - listed_mib(first));
  std::optional<double> most;
  for (std::size_t at = 1; at < samples.size(); ++at) {
    const CardSample& sample = samples[at];
    if (!sample.used_mib || listed_mib(sample) == 0) continue;
    if (sample.process_mib != samples[at - 1].process_mib) continue;
    const double growth = *sample.used_mib - listed_mib(sample) - before;
    if (growth > most.value_or(kUnlistedNoiseMib)) most = growth;
  }
  return most;
}

std::string crowding(Samples samples, const Pids& presumed, std::size_t our_count) {
  for (const CardSample& sample : samples) {
    const std::size_t count = std::ranges::count_if(
        sample.process_mib, [&](const auto& entry) { return presumed.contains(entry.first); });
    if (sample.checked && our_count > 0 && count > our_count) {
      return fmt::format("{} new processes appeared, but the job has only {}", count, our_count);
    }
  }
  return {};
}

DeviceUsage find_disturbance(const std::string& card, Samples samples, const Pids& mine,
                             const Pids& ours, bool ids_match) {
  std::string seen = listed_change(samples, mine);
  if (seen.empty() && !ids_match) seen = crowding(samples, mine, ours.size());
  const auto unlisted_mib = seen.empty() && ids_match ? unlisted_growth_mib(samples) : std::nullopt;
  if (unlisted_mib) seen = fmt::format("hidden processes took {:.0f} MiB", *unlisted_mib);
  if (seen.empty()) return {};
  return {.disturbed = true,
          .disturbance = fmt::format("on GPU {}, {}", card, seen),
          .unlisted_mib = unlisted_mib};
}

std::string describe_throttling(const std::string& card, Samples samples) {
  constexpr std::size_t kSamplesPerBlip = 10;
  const Throttling* slowest = nullptr;
  std::size_t count = 0;
  for (const CardSample& sample : samples) {
    if (sample.throttling.reason.empty()) continue;
    if (++count == 1 || sample.throttling.clock_mhz < slowest->clock_mhz)
      slowest = &sample.throttling;
  }
  if (count <= std::max<std::size_t>(1, samples.size() / kSamplesPerBlip)) return {};
  std::string text = fmt::format("GPU {} was slowed by {} in {} of {} readings", card,
                                 slowest->reason, count, samples.size());
  if (slowest->clock_mhz == 0 || slowest->full_clock_mhz == 0) return text;
  return fmt::format("{}, to {:.0f} of {:.0f} MHz", text, slowest->clock_mhz,
                     slowest->full_clock_mhz);
}

std::string describe_holders(const Card& card) {
  constexpr double kListedShare = 0.02;
  constexpr double kUnlistedShare = 0.1;  // Ascend's driver alone takes 5%
  constexpr double kBusyPercent = 10;
  double listed = 0;
  for (const CardProcess& process : card.processes) listed += process.memory_mib;
  const double unlisted = card.keeps_pages ? 0 : card.used_mib.value_or(0) - listed;
  // Without a process to show for it, the load may be that of the driver starting up.
  const bool is_busy = card.busy_percent >= kBusyPercent;
  std::vector<std::string> parts;
  if (listed > std::max(kListedNoiseMib, is_busy ? 0 : kListedShare * card.memory_mib)) {
    const CardProcess& largest =
        *std::ranges::max_element(card.processes, {}, &CardProcess::memory_mib);
    const std::size_t more = card.processes.size() - 1;
    parts.push_back(fmt::format(
        "{} (pid {}) {} {:.0f} MiB", largest.name.empty() ? "a process" : largest.name, largest.pid,
        more == 0 ? "holds" : fmt::format("and {} more hold", more), listed));
  }
  if (unlisted > std::max(kUnlistedNoiseMib, kUnlistedShare * card.memory_mib))
    parts.push_back(fmt::format("hidden processes hold {:.0f} MiB", unlisted));
  if (parts.empty()) return {};
  if (is_busy) parts.push_back(fmt::format("the load is {:.0f}%", *card.busy_percent));
  return fmt::format("on GPU {}, {}", card.index, join(parts, " and "));
}

}  // namespace

void DeviceUsage::add(const DeviceUsage& other, const std::string& host) {
  const auto keep_first = [&](std::string& text, const std::string& others) {
    if (text.empty() && !others.empty()) text = host.empty() ? others : host + ": " + others;
  };
  peak_memory_mib = std::max(peak_memory_mib, other.peak_memory_mib);
  cards_taken += other.cards_taken;
  if (other.disturbed) {
    const bool is_only_unlisted = other.unlisted_mib && (!disturbed || unlisted_mib);
    if (unlisted_mib && !is_only_unlisted) disturbance.clear();
    unlisted_mib = is_only_unlisted ? std::max(unlisted_mib, other.unlisted_mib) : std::nullopt;
    disturbed = true;
    keep_first(disturbance, other.disturbance);
  }
  keep_first(neighbours, other.neighbours);
  keep_first(throttling, other.throttling);
  keep_first(stuck, other.stuck);
}

std::string describe_neighbours(std::span<const Card> cards) {
  std::vector<std::string> found;
  for (const Card& card : cards) {
    std::string holders = card.shared ? "" : describe_holders(card);
    if (!holders.empty()) found.push_back(std::move(holders));
  }
  if (found.size() <= 2) return join(found, "; ");
  return fmt::format("{}; {} more GPUs are in use", found.front(), found.size() - 1);
}

CardHistories cards_taken(const CardHistories& cards, const Pids& ours) {
  const bool ids_match = tool_shows_our_ids(cards, ours);
  CardHistories taken = cards;
  std::erase_if(taken, [&](const auto& card) {
    const Samples samples = card.second;
    if (ids_match || samples.empty()) return !lists_any(samples, ours);
    // Without ids, what happens on a card that was in use may be a neighbour's doing.
    const CardSample& before = samples.front();
    return before.shared || !before.process_mib.empty() || before.used_mib > kUnlistedNoiseMib ||
           peak_mib(samples, listed_pids(samples)) == 0;
  });
  return taken;
}

DeviceUsage judge_usage(const CardHistories& cards, const Pids& ours) {
  const bool ids_match = tool_shows_our_ids(cards, ours);
  DeviceUsage usage;
  for (const auto& [card, samples] : cards) {
    if (samples.empty()) continue;
    const Pids mine = ids_match ? ours : presumably_ours(samples);
    const bool shared = samples.front().shared;
    const double peak = shared ? largest_process_mib(samples, ours) : peak_mib(samples, mine);
    if (peak > usage.peak_memory_mib.value_or(0)) usage.peak_memory_mib = peak;
    if (!shared || peak > 0) usage.add({.throttling = describe_throttling(card, samples)});
    if (!shared && !mine.empty()) usage.add(find_disturbance(card, samples, mine, ours, ids_match));
  }
  return usage;
}

}  // namespace partune::launcher
