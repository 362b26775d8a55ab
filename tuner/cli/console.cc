#include "tuner/cli/console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "tuner/record/score_scale.h"
#include "tuner/report/wording.h"
#include "tuner/text/display.h"
#include "tuner/text/encoding.h"

namespace partune::tuner {
namespace {

constexpr int kBarCells = 20;
constexpr std::size_t kMaxDetailBytes = 200;
constexpr const char* kClearLine = "\r\x1b[K";

bool stderr_is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 4 ? size.ws_col : 80;
}

std::string shortened(std::string text, std::size_t max_bytes) {
  if (text.size() <= max_bytes) return text;
  return std::string(valid_start(printable(text).substr(0, max_bytes - 3))) + "...";
}

}  // namespace

Console::Console() : is_terminal_(stderr_is_terminal()) {}

Console::~Console() { clear_bar(); }

void Console::clear_bar() {
  if (std::exchange(shows_bar_, false)) std::fputs(kClearLine, stderr);
}

void Console::say(const std::string& line) {
  clear_bar();
  tuner::say(line);
}

void Console::trial_started(const SweepState& state, const storage::Trial& trial) {
  current_ = fmt::format("trial {}: {}", trial.id, trial.config.summary());
  current_since_ = std::chrono::steady_clock::now();
  if (is_terminal_) return;
  if (trial.is_rehearsal()) return say(fmt::format("Starting {} (a rehearsal)", current_));
  const auto& left_s = state.estimated_seconds_left;
  say(fmt::format("Starting {}{}", current_,
                  left_s ? fmt::format(" (about {} left)", format_duration(*left_s)) : ""));
}

void Console::trial_ended(const SweepState& state, const storage::Trial& trial) {
  const bool is_new_best = state.leader() && !state.leader()->breach &&
                           state.leader()->trial_ids == std::vector{trial.id};
  const bool is_repeat = trial.purpose != search::Purpose::kSearch;
  const double factor = ScoreScale(state.run, state.trials()).factor(trial);
  const std::string scaled = trial.result->score && factor != 1
                                 ? fmt::format(", which counts as {} for equal work",
                                               format_number(factor * *trial.result->score))
                                 : "";
  say(fmt::format("Trial {:<3} {:<44} {:>8}  {}: {}{}{}{}", trial.id, trial.config.summary(),
                  format_duration(trial.result->duration_s), to_string(trial.result->outcome),
                  shortened(describe_result(trial), kMaxDetailBytes), scaled,
                  is_repeat ? fmt::format(" ({})", to_string(trial.purpose)) : "",
                  is_new_best ? "  <- best so far" : ""));
}

void Console::waiting(const SweepState& state) {
  if (!is_terminal_) return;
  const auto done = std::ranges::count_if(
      state.trials(), [](const storage::Trial& trial) { return trial.counts() && trial.result; });
  const std::int64_t total = done + std::max<std::int64_t>(1, state.run.trials_left);
  const std::chrono::duration<double> running = std::chrono::steady_clock::now() - current_since_;
  std::string bar = fmt::format("[{:-<{}}] {}/{}", std::string(kBarCells * done / total, '#'),
                                kBarCells, done, total);
  if (const auto& left_s = state.estimated_seconds_left) {
    bar +=
        fmt::format(", about {} left", format_duration(std::max(0.0, *left_s - running.count())));
  }
  bar += fmt::format(" | {:.0f} s into {}", running.count(), current_);
  std::fputs((kClearLine + printable(shortened(bar, terminal_columns() - 1))).c_str(), stderr);
  shows_bar_ = true;
}

}  // namespace partune::tuner
