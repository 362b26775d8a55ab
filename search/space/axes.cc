#include "search/space/axes.h"

#include <algorithm>

namespace partune::search {
namespace {

enum class Order { kAscending, kDescending };

struct Loop {
  Dim dim;
  Order memory_order;
  Order performance_order;
};

// Paddle's nesting and orders, with the newer dimensions between.
constexpr Loop kLoops[] = {
    {Dim::kMp, Order::kDescending, Order::kAscending},
    {Dim::kSharding, Order::kDescending, Order::kDescending},
    {Dim::kPp, Order::kDescending, Order::kDescending},
    {Dim::kCp, Order::kDescending, Order::kAscending},
    {Dim::kDp, Order::kDescending, Order::kDescending},
    {Dim::kEp, Order::kDescending, Order::kAscending},
    {Dim::kStage, Order::kDescending, Order::kAscending},
    {Dim::kMicroBatch, Order::kAscending, Order::kDescending},
    {Dim::kVpp, Order::kAscending, Order::kDescending},
    {Dim::kSequenceParallel, Order::kDescending, Order::kDescending},
    {Dim::kRecompute, Order::kDescending, Order::kAscending},
    {Dim::kGranularity, Order::kDescending, Order::kAscending},
};

std::vector<int> divisors(int number) {
  std::vector<int> found{1};
  for (int low = 1; low <= number / low; ++low) {
    if (number % low == 0) found.insert(found.end(), {low, number / low});
  }
  return found;
}

std::vector<int> auto_values(Dim dim, const ModelShape& model, const Hardware& hardware) {
  switch (dim) {
    case Dim::kStage: return {1, 2, 3};
    case Dim::kMicroBatch: return divisors(static_cast<int>(model.global_batch_size));
    case Dim::kVpp: return divisors(model.num_layers);
    case Dim::kEp: return divisors(model.num_experts);
    case Dim::kRecompute:
    case Dim::kSequenceParallel: return {0, 1};
    case Dim::kGranularity: return {kCoreAttention, kFullAttention, kFull};
    default: return divisors(hardware.gpu_count());
  }
}

}  // namespace

std::vector<Axis> make_axes(const SpaceSpec& spec, const ModelShape& model,
                            const Hardware& hardware) {
  std::vector<Axis> axes;
  for (const Loop& loop : kLoops) {
    const Choice& choice = spec[loop.dim];
    const bool is_count = dimension(loop.dim).kind == DimKind::kCount;
    if (choice.kind == Choice::Kind::kAbsent) {
      if (is_count && dimension(loop.dim).standard) axes.push_back({loop.dim, {1}});
      continue;
    }
    const bool is_auto = choice.kind == Choice::Kind::kAuto;
    std::vector<int> values = is_auto ? auto_values(loop.dim, model, hardware) : choice.listed;
    if (is_count) {
      std::erase_if(values, [&](int value) { return value < choice.min || value > choice.max; });
    }
    if (is_count || is_auto) {  // lists of switches and granularities keep the user's order
      std::ranges::sort(values);
      values.erase(std::unique(values.begin(), values.end()), values.end());
      const Order order = spec.performance_order ? loop.performance_order : loop.memory_order;
      if (order == Order::kDescending) std::ranges::reverse(values);
    }
    axes.push_back({loop.dim, std::move(values)});
  }
  return axes;
}

}  // namespace partune::search
