#include "tuner/observe/digest.h"

#include <limits>
#include <stdexcept>
#include <type_traits>

#include "tuner/text/display.h"
#include "tuner/text/json.h"

namespace partune::tuner {
namespace {

constexpr int kFormat = 3;
constexpr int kDeepestNesting = 6;
constexpr std::size_t kLongestText = 8192;
constexpr std::size_t kLongestList = 100000;
constexpr std::int64_t kLargestCount = std::int64_t{1} << 60;

// Each structure is a JSON array of these fields, in this order.
auto fields(Reading& it) {
  return std::tie(it.source, it.bar, it.pass, it.step, it.rank, it.value, it.elapsed_s, it.smoothed,
                  it.skipped, it.spans_pause);
}
auto fields(SeriesPoint& it) { return std::tie(it.series, it.step, it.rank, it.value); }
auto fields(Failure& it) {
  return std::tie(it.outcome, it.cause, it.evidence, it.weight, it.elapsed_s, it.raised,
                  it.top_level, it.after_stop);
}
auto fields(NanStreak& it) {
  return std::tie(it.length, it.last_step, it.ever_finite, it.evidence);
}
auto fields(MemoryPeaks& it) { return std::tie(it.reserved_mib, it.allocated_mib, it.growing); }
auto fields(RankState& it) {
  return std::tie(it.rank, it.steps, it.last_step_s, it.paused_s, it.complete_s, it.failure,
                  it.mismatch, it.loss, it.gradient, it.memory, it.exit_code, it.exit_s,
                  it.step_number, it.total_steps, it.at_last_step, it.counts_micro_batches,
                  it.busy_s, it.outlived_ooms, it.echoes_seen);
}
auto fields(Digest& it) {
  return std::tie(it.elapsed_s, it.readings, it.ranks, it.names, it.points, it.probe_lines);
}

constexpr Source last_of(Source /*any*/) { return Source::kBarSeconds; }
constexpr Weight last_of(Weight /*any*/) { return Weight::kHardware; }
constexpr search::Outcome last_of(search::Outcome /*any*/) { return search::Outcome::kInterrupted; }

template <typename T>
concept Structure = requires(T value) { fields(value); };
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept List = std::is_same_v<T, std::vector<typename T::value_type>>;

template <typename T>
Json write(T& value) {
  if constexpr (Structure<T>) {
    return std::apply([](auto&... field) { return Json::array({write(field)...}); }, fields(value));
  } else if constexpr (Optional<T>) {
    return value ? write(*value) : Json();
  } else if constexpr (List<T>) {
    Json list = Json::array();
    for (auto& item : value) list.push_back(write(item));
    return list;
  } else if constexpr (std::is_same_v<T, search::Cause>) {
    return value.name();
  } else {
    return value;
  }
}

void require(bool holds, const char* problem) {
  if (!holds)
    throw std::runtime_error(std::string("another node's summary of its logs ") + problem);
}

std::int64_t read_integer(const Json& json, std::int64_t lowest, std::int64_t highest) {
  require(json.is_number_integer(), "has something else where an integer belongs");
  const auto value = json.get<double>();
  require(value >= lowest && value <= highest, "has an integer out of range");
  return json.get<std::int64_t>();
}

template <typename T>
void read(const Json& json, T& value) {
  if constexpr (Structure<T>) {
    require(json.is_array() && json.size() == std::tuple_size_v<decltype(fields(value))>,
            "has a record with the wrong number of fields");
    std::size_t index = 0;
    std::apply([&](auto&... field) { (read(json[index++], field), ...); }, fields(value));
  } else if constexpr (Optional<T>) {
    if (!json.is_null()) read(json, value.emplace());
  } else if constexpr (List<T>) {
    require(json.is_array() && json.size() <= kLongestList, "has no list where one belongs");
    for (const Json& item : json) read(item, value.emplace_back());
  } else if constexpr (std::is_same_v<T, std::string>) {
    require(json.is_string(), "has something else where text belongs");
    value = printable(json.get_ref<const std::string&>().substr(0, kLongestText));
  } else if constexpr (std::is_same_v<T, search::Cause>) {
    const auto cause = json.is_string() ? T::parse(json.get<std::string>()) : std::nullopt;
    require(cause.has_value(), "has something else where a cause belongs");
    value = *cause;
  } else if constexpr (std::is_same_v<T, bool>) {
    require(json.is_boolean(), "has something else where true or false belongs");
    value = json.get<bool>();
  } else if constexpr (std::is_same_v<T, double>) {
    require(json.is_number(), "has something else where a number belongs");
    value = json.get<double>();
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(read_integer(json, 0, static_cast<int>(last_of(value))));
  } else if constexpr (std::is_same_v<T, int>) {
    constexpr int kLargest = std::numeric_limits<int>::max();
    value = static_cast<int>(read_integer(json, -kLargest, kLargest));
  } else {
    value = read_integer(json, 0, kLargestCount);
  }
}

void check(const RankState& rank) {
  require(rank.rank >= 0, "has a negative rank");
  require(!rank.failure || rank.failure->outcome != search::Outcome::kOk,
          "has a failure that is ok");
  require(rank.failure || rank.exit_code.value_or(0) == 0, "has a failed rank without a failure");
}

}  // namespace

std::string to_json_text(const Digest& digest) {
  Digest copy = digest;
  return compact_json(Json::array({kFormat, write(copy)}));
}

Digest parse_digest(std::string_view json_text) {
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    require(depth <= kDeepestNesting, "is nested too deeply");
    return true;
  };
  const Json json = Json::parse(json_text, shallow, false);
  require(json.is_array() && json.size() == 2, "is not the JSON that partune writes");
  require(json[0] == kFormat, "is from another version of partune; use the same on every node");
  Digest digest;
  read(json[1], digest);
  for (const RankState& rank : digest.ranks) check(rank);
  return digest;
}

}  // namespace partune::tuner
