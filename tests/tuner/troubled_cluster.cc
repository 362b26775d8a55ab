#include "tests/tuner/troubled_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <random>

#include "tuner/sweep/loop.h"

namespace partune::tuner {
namespace {

using search::Dim;

constexpr int kScriptSteps = 200;
constexpr double kCardMib = 80'000;
constexpr double kNearTheBest = 0.97;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(engine_);
  }
  int among(int low, int high) { return std::uniform_int_distribution(low, high)(engine_); }
  double normal(double sigma) { return sigma * std::normal_distribution()(engine_); }

 private:
  std::mt19937_64 engine_;
};

struct TrueLayout {
  search::Config config;
  double speed = 0;  // of an ordinary step
  int warm_up_steps = 0;
  double warm_up_depth = 1;
  double beside_neighbours = 1;
  int stall_period = 0;
  double stall_factor = 1;
  double creep_mib = 0;
  bool lacks_room_for_optimizer = false;
  enum class Loss { kRight, kZero, kHalved, kFlat } loss = Loss::kRight;
  double loss_offset = 1;  // from another seed

  double over_time() const {
    return stall_period == 0 ? speed : speed / (1 + (stall_factor - 1) / stall_period);
  }
  bool can_train() const {
    return creep_mib == 0 && !lacks_room_for_optimizer && loss == Loss::kRight;
  }
};

std::vector<TrueLayout> draw_layouts(Trouble trouble, Dice& dice) {
  const double overhead = dice.between(0.1, 0.8);
  const double mp_cost = dice.between(0, 0.15);
  std::vector<TrueLayout> layouts;
  for (const int mp : {1, 2, 4}) {
    for (const int mbs : {1, 2, 4, 8}) {
      layouts.push_back(
          {.config =
               search::Config().set(Dim::kDp, 4 / mp).set(Dim::kMp, mp).set(Dim::kMicroBatch, mbs),
           .speed =
               1000 * mbs / (mbs + overhead) * std::pow(mp, -mp_cost) * std::exp(dice.normal(0.02)),
           .loss_offset = 1 + dice.normal(0.01)});
    }
  }
  std::ranges::sort(layouts, std::greater(), &TrueLayout::speed);
  const int spoilt = dice.among(1, 3);  // of the fastest, so that overlooking it costs
  const int period = dice.among(4, 20);
  for (int place = 0; place < std::ssize(layouts); ++place) {
    TrueLayout& layout = layouts[place];
    if (trouble == Trouble::kLevelWarmUp) {
      layout.warm_up_steps = dice.among(10, 30);
      layout.warm_up_depth = dice.between(1, 1.6);
    }
    if (trouble == Trouble::kNeighbours) layout.beside_neighbours = dice.between(0.8, 0.95);
    if (trouble == Trouble::kStalls && (place == 0 || dice.among(0, 2) == 0)) {
      layout.stall_period = period;
      layout.stall_factor = dice.between(2, 5);
    }
    if (place >= spoilt) continue;
    if (trouble == Trouble::kMemoryCreep) layout.creep_mib = dice.between(10, 50);
    layout.lacks_room_for_optimizer = trouble == Trouble::kSkippedSteps;
    if (trouble == Trouble::kWrongLoss)
      layout.loss = static_cast<TrueLayout::Loss>(dice.among(1, 3));
  }
  return layouts;
}

class TroubledRunner : public TrialRunner {
 public:
  TroubledRunner(Trouble trouble, int seed, Lineup lineup)
      : trouble_(trouble),
        dice_(1000 * seed + static_cast<int>(trouble)),
        layouts_(draw_layouts(trouble, dice_)) {
    if (lineup != Lineup::kBaselineAmongEquals) return;
    for (TrueLayout& layout : layouts_) layout.speed = 1000;
  }

  const std::vector<TrueLayout>& layouts() const { return layouts_; }
  const TrueLayout& layout_of(const search::Config& config) const {
    return *std::ranges::find(layouts_, config, &TrueLayout::config);
  }
  int steps() const { return steps_; }

  int capacity() const override { return trouble_ == Trouble::kNeighbours ? 2 : 1; }
  void stop() override {}
  double now_s() const override { return now_s_; }

  void start(const TrialOrder& order) override {
    wander_ = 0.8 * wander_ + dice_.normal(0.6 * 0.06);
    double speed = std::exp(dice_.normal(trouble_ == Trouble::kNoise ? 0.04 : 0.005));
    if (trouble_ == Trouble::kSlowStart && order.id <= changes_after_) speed *= slowdown_;
    if (trouble_ == Trouble::kSlowEnd && order.id > changes_after_ + 2) speed *= slowdown_;
    if (trouble_ == Trouble::kWander) speed *= std::exp(wander_);
    if (trouble_ == Trouble::kAccidents && dice_.between(0, 1) < 0.15)
      speed *= dice_.between(0.5, 0.85);
    jobs_.emplace_back(order, layout_of(order.config), speed, now_s_);
  }

  std::vector<TrialEnd> events(double /*timeout_s*/) override {
    const auto job = std::ranges::min_element(jobs_, {}, &Job::clock_s);
    now_s_ = job->clock_s;
    if (take_step(*job)) return {};
    std::vector<TrialEnd> ends{{job->id, job->observer.finish(job->clock_s - job->started_s, {})}};
    jobs_.erase(job);
    return ends;
  }

 private:
  struct Job {
    Job(const TrialOrder& order, const TrueLayout& true_layout, double cluster_speed, double now_s)
        : id(order.id),
          layout(true_layout),
          speed(layout.speed * cluster_speed),
          started_s(now_s),
          clock_s(now_s + 20),
          observer({"ips"}, order.policy) {}

    std::int64_t id;
    const TrueLayout& layout;
    double speed;
    double started_s;
    double clock_s;
    TrialObserver observer;
    int step = 0;
  };

  double loss_at(const TrueLayout& layout, int step) {
    using Loss = TrueLayout::Loss;
    const double loss = (2 + 9 * std::pow(0.97, layout.loss == Loss::kFlat ? 0 : step)) *
                        layout.loss_offset * (1 + dice_.normal(0.01));
    return layout.loss == Loss::kZero ? 0 : layout.loss == Loss::kHalved ? loss / 2 : loss;
  }

  // Returns whether the trial goes on.
  bool take_step(Job& job) {
    const TrueLayout& layout = job.layout;
    const int step = ++job.step;
    ++steps_;
    const bool is_skipped = trouble_ == Trouble::kSkippedSteps && step <= skipped_steps_;
    double speed = job.speed * (1 + dice_.normal(0.003)) / (step == 1 ? 6 : step == 2 ? 1.3 : 1);
    if (step <= layout.warm_up_steps) speed /= layout.warm_up_depth;
    if (layout.stall_period > 0 && step % layout.stall_period == 0) speed /= layout.stall_factor;
    if (jobs_.size() > 1) speed *= layout.beside_neighbours;
    if (is_skipped) speed *= 1.15;
    job.clock_s += 1000 / speed;
    const double elapsed_s = job.clock_s - job.started_s;
    if (layout.lacks_room_for_optimizer && !is_skipped) {
      job.observer.feed(0, "torch.OutOfMemoryError: CUDA out of memory.\n", elapsed_s);
      job.observer.worker_exited(0, 1, elapsed_s);
      return false;
    }
    const double memory_mib = 20'000 +
                              4000.0 * layout.config[Dim::kMicroBatch] / layout.config[Dim::kMp] +
                              layout.creep_mib * step;
    job.observer.feed(0,
                      fmt::format("iteration {} | loss: {:.4f} | ips: {:.1f} | peak_memory_mib: "
                                  "{:.0f} | number of skipped iterations: {:d}\n",
                                  step, loss_at(layout, step), speed, memory_mib, is_skipped),
                      elapsed_s);
    if (step == kScriptSteps) {
      job.observer.worker_exited(0, 0, elapsed_s);
      return false;
    }
    const std::optional<StopReason> reason = job.observer.advice(elapsed_s);
    if (reason) job.observer.stopping(*reason, elapsed_s);
    return !reason;
  }

  Trouble trouble_;
  Dice dice_;
  std::vector<TrueLayout> layouts_;
  int skipped_steps_ = dice_.among(10, 20);
  int changes_after_ = dice_.among(1, 4);
  double slowdown_ = dice_.between(0.8, 0.9);
  double wander_ = dice_.normal(0.06);
  std::list<Job> jobs_;
  double now_s_ = 0;
  int steps_ = 0;
};

SweepState sweep_on(TroubledRunner& runner, const TrueLayout* baseline) {
  search::Problem problem{.model = {.global_batch_size = 256,
                                    .num_layers = 12,
                                    .hidden_size = 1024,
                                    .seq_length = 1024},
                          .hardware = {.gpus_per_node = 4, .memory_mib = kCardMib},
                          .goal = {.device_memory_mib = kCardMib}};
  for (const TrueLayout& layout : runner.layouts()) problem.candidates.push_back(layout.config);
  std::ranges::sort(problem.candidates, {}, &search::Config::identity);  // which hides the answer
  if (baseline) problem.baseline = baseline->config;
  storage::Writer store(storage::Writer::kInMemory);
  storage::Run run{.metric_name = "ips", .goal = problem.goal, .model = problem.model};
  store.begin_run(run, {}, {});
  return run_loop(problem, {}, runner, store, run);
}

}  // namespace

TroubleFigures sweep_under(Trouble trouble, int first_seed, int seeds, Lineup lineup) {
  TroubleFigures figures;
  const double share = 1.0 / seeds;
  for (int seed = first_seed; seed < first_seed + seeds; ++seed) {
    TroubledRunner runner(trouble, seed, lineup);
    const TrueLayout* baseline =
        lineup == Lineup::kNoBaseline ? nullptr : &runner.layouts()[Dice(seed).among(3, 11)];
    const SweepState state = sweep_on(runner, baseline);
    const search::Ranking ranking = state.ranking();
    double best = 0;
    for (const TrueLayout& layout : runner.layouts()) {
      if (layout.can_train()) best = std::max(best, layout.over_time());
    }
    const auto truth = [&](const search::Standing& each) -> const TrueLayout& {
      return runner.layout_of(each.config);
    };
    const auto is_right = [&](const search::Standing& each) {
      return truth(each).can_train() && truth(each).over_time() >= kNearTheBest * best;
    };
    const auto is_accused = [&](const search::Standing& each) {
      return truth(each).can_train() && !each.is_safe();
    };
    const auto& standings = ranking.standings;
    figures.right += share * is_right(standings.at(0));
    figures.tried_best += share * std::ranges::any_of(standings, is_right);
    figures.accused += share * std::ranges::any_of(standings, is_accused);
    if (ranking.margin) {
      const double lead = truth(standings[0]).over_time() / truth(standings[1]).over_time() - 1;
      figures.covered += share * (ranking.margin->low <= lead && lead <= ranking.margin->high);
    }
    if (ranking.baseline_place > 0) {
      const double gain = truth(standings[0]).over_time() / baseline->over_time() - 1;
      figures.gains += share;
      figures.gains_covered += share * (ranking.gain->low <= gain && gain <= ranking.gain->high);
    }
    figures.repeats += share * std::ranges::count(state.trials(), search::Purpose::kRunOff,
                                                  &storage::Trial::purpose);
    figures.trials += share * state.trials().size();
    figures.steps += share * runner.steps();
  }
  return figures;
}

}  // namespace partune::tuner
