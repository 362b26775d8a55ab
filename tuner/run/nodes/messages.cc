#include "tuner/run/nodes/messages.h"

#include <algorithm>
#include <cctype>
#include <climits>

#include "launcher/cluster/address.h"
#include "storage/json_columns.h"
#include "tuner/text/display.h"
#include "tuner/text/json.h"

namespace partune::tuner {
namespace {

constexpr int kMaxCount = 1'000'000;
constexpr int kMostMessageDepth = 8;

template <typename Number>
Number bounded(const Json& json, Number lowest, Number highest) {
  if (!json.is_number_integer() || json < static_cast<std::int64_t>(lowest) ||
      json > static_cast<std::int64_t>(highest)) {
    throw std::runtime_error("a number is out of range");
  }
  return static_cast<Number>(json.get<std::int64_t>());
}

std::int64_t serial(const Json& json) { return bounded<std::int64_t>(json, 0, INT64_MAX); }

// Endpoints end up in the workers' environment.
std::string endpoint(const Json& json) {
  auto text = json.get<std::string>();
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) || std::string_view(".-_:[]%").find(letter) != std::string::npos;
  };
  const auto parsed = launcher::parse_endpoint(text);
  if (!parsed || parsed->port == 0 || !std::ranges::all_of(text, is_allowed)) {
    throw std::runtime_error("an endpoint is not host:port");
  }
  return text;
}

Json offer_json(const launcher::Node& node) {
  Json ports = node.endpoints;
  ports.push_back(node.candidate);
  return ports;
}

launcher::Node offer_of(const Json& ports) {
  if (!ports.is_array() || ports.size() < 2) throw std::runtime_error("a node has too few ports");
  launcher::Node node;
  for (const Json& port : ports) node.endpoints.push_back(endpoint(port));
  node.candidate = node.endpoints.back();
  node.endpoints.pop_back();
  node.address = launcher::endpoint_of(node.candidate).host;
  return node;
}

template <typename Item, typename Convert>
auto each(const std::vector<Item>& items, Convert convert) {
  std::vector<std::invoke_result_t<Convert, const Item&>> converted(items.size());
  std::ranges::transform(items, converted.begin(), convert);
  return converted;
}

const Json::array_t& array(const Json& json) { return json.get_ref<const Json::array_t&>(); }

Json assignment_json(const Assignment& given) {
  return {{"trial", given.trial_id},
          {"identity", given.identity},
          {"name_count", given.name_count},
          {"first_node", given.slot.first_node},
          {"share", given.slot.share},
          {"nodes", each(given.nodes, offer_json)},
          {"batch", or_null(given.found_batch)},
          {"download", given.may_download},
          {"rehearsal", given.is_rehearsal},
          {"blind", given.lessons.probe_is_blind},
          {"recomputes", given.lessons.baseline_recomputes},
          {"script", storage::to_json(search::Training{.probed = given.lessons.probed,
                                                       .script = given.lessons.script})},
          {"knobs", given.knob_places},
          {"stop", or_null(given.stop)}};
}

Assignment assignment_of(const Json& json) {
  Assignment given{
      serial(json.at("trial")),
      json.at("identity"),
      bounded(json.at("name_count"), 1, kMaxCount),
      {bounded(json.at("first_node"), 0, kMaxCount), bounded(json.at("share"), 0, kMaxCount)},
      each(array(json.at("nodes")), offer_of)};
  given.slot.nodes = std::ssize(given.nodes);
  given.may_download = json.value("download", false);
  given.is_rehearsal = json.value("rehearsal", false);
  search::Training training;
  storage::from_column(json.value("script", Json::object()).dump(), training);
  given.lessons = {json.value("blind", false), json.value("recomputes", false),
                   training.script.value_or(search::ScriptOptions{}),
                   training.probed.value_or(search::Probed{})};
  given.knob_places = json.value("knobs", given.knob_places);
  if (!json.at("batch").is_null()) given.found_batch = bounded(json.at("batch"), 1, INT_MAX);
  if (!json.at("stop").is_null()) {
    given.stop = bounded(json.at("stop"), StopReason::kWorkerFailed, StopReason::kLingering);
  }
  return given;
}

auto decoding(const std::string& text, const auto& read) {
  try {
    return read(parse_shallow(text, kMostMessageDepth));
  } catch (const std::exception& error) {
    throw std::runtime_error(std::string("another node sent a message that cannot be read (") +
                             error.what() + "); run the same version of partune on every node");
  }
}

}  // namespace

std::string encode(const Hello& hello) {
  return compact_json({{"host", hello.host},
                       {"claim", hello.claim},
                       {"must_match", hello.must_match},
                       {"should_match", hello.should_match},
                       {"offers", each(hello.offers, offer_json)}});
}

Hello decode_hello(const std::string& text) {
  return decoding(text, [](const Json& json) {
    return Hello{printable(json.at("host").get<std::string>()),
                 bounded(json.at("claim"), Claim::kNone, Claim::kLedBefore), json.at("must_match"),
                 json.at("should_match"), each(array(json.at("offers")), offer_of)};
  });
}

std::string encode(const Orders& orders) {
  return compact_json({{"phase", orders.phase},
                       {"assignments", each(orders.assignments, assignment_json)},
                       {"exit_code", orders.exit_code},
                       {"reason", orders.reason}});
}

Orders decode_orders(const std::string& text) {
  return decoding(text, [](const Json& json) {
    return Orders{bounded(json.at("phase"), Orders::Phase::kSearching, Orders::Phase::kOver),
                  each(array(json.at("assignments")), assignment_of),
                  bounded(json.at("exit_code"), 0, UCHAR_MAX), json.at("reason")};
  });
}

std::string encode(const Bulletin& bulletin) {
  Json json{{"node", bulletin.node},
            {"sequence", bulletin.sequence},
            {"trial", bulletin.trial_id},
            {"digest", bulletin.digest}};
  if (bulletin.done) {
    const launcher::DeviceUsage& usage = bulletin.usage;
    json["done"] = {{"peak_memory_mib", or_null(usage.peak_memory_mib)},
                    {"cards_taken", usage.cards_taken},
                    {"disturbed", usage.disturbed},
                    {"disturbance", usage.disturbance},
                    {"unlisted_mib", or_null(usage.unlisted_mib)},
                    {"neighbours", usage.neighbours},
                    {"throttling", usage.throttling},
                    {"stuck", usage.stuck},
                    {"other_cores", bulletin.host_load.other_cores},
                    {"delay_share", bulletin.host_load.delay_share},
                    {"share", bulletin.share},
                    {"step_s", or_null(bulletin.step_s)},
                    {"offer", offer_json(bulletin.offer)}};
  }
  return compact_json(json);
}

Bulletin decode_bulletin(const std::string& text) {
  return decoding(text, [](const Json& json) {
    Bulletin bulletin{bounded(json.at("node"), 0, kMaxCount), serial(json.at("sequence")),
                      serial(json.at("trial")), json.at("digest"), json.contains("done")};
    if (!bulletin.done) return bulletin;
    const Json& done = json.at("done");
    const auto text_at = [&](const char* key) {
      return printable(done.at(key).get<std::string>());
    };
    const auto mib_at = [&](const char* key) {
      return done.at(key).is_null() ? std::nullopt : std::optional(done.at(key).get<double>());
    };
    bulletin.usage = {.peak_memory_mib = mib_at("peak_memory_mib"),
                      .cards_taken = bounded(done.at("cards_taken"), 0, kMaxCount),
                      .disturbed = done.at("disturbed"),
                      .disturbance = text_at("disturbance"),
                      .unlisted_mib = mib_at("unlisted_mib"),
                      .neighbours = text_at("neighbours"),
                      .throttling = text_at("throttling"),
                      .stuck = text_at("stuck")};
    if (!done.at("step_s").is_null()) bulletin.step_s = done.at("step_s").get<double>();
    bulletin.host_load = {done.value("other_cores", 0.0), done.value("delay_share", 0.0)};
    bulletin.share = bounded(done.at("share"), 0, kMaxCount);
    bulletin.offer = offer_of(done.at("offer"));
    return bulletin;
  });
}

}  // namespace partune::tuner
