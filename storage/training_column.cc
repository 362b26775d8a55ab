// search::Training as JSON, in which whatever was not seen is left out.
#include <nlohmann/json.hpp>

#include "storage/json_columns.h"

namespace partune::storage {
namespace {

void each_part(search::Probed& probed, const auto& visit) {
  visit("workers", probed.workers);
  visit("samples_per_step", probed.samples_per_step);
  visit("tokens_per_step", probed.tokens_per_step);
  visit("padding_share", probed.padding_share);
  visit("data_wait_share", probed.data_wait_share);
  visit("restart_share", probed.restart_share);
  visit("loading_share", probed.loading_share);
  visit("loader_workers", probed.loader_workers);
  visit("communication_share", probed.communication_share);
  visit("optimizer_share", probed.optimizer_share);
  visit("loader_line", probed.loader_line);
  visit("job_steps", probed.job_steps);
  visit("named_steps", probed.named_steps);
  visit("data_set_samples", probed.data_set_samples);
  visit("streams", probed.streams);
  visit("has_trainer", probed.has_trainer);
  visit("micro_batch", probed.micro_batch);
  visit("passes", probed.passes);
  visit("batches", probed.batches);
  visit("cached_s", probed.cached_s);
  visit("parameters", probed.parameters);
  visit("precision", probed.precision);
  visit("recomputes", probed.recomputes);
  visit("has_batch_norm", probed.has_batch_norm);
  visit("workers_share_file", probed.workers_share_file);
  visit("sets_rate_per_pass", probed.sets_rate_per_pass);
  visit("rate_counter", probed.rate_counter);
  visit("copy_moves", probed.copy_moves);
  visit("is_random", probed.is_random);
  visit("rates_ahead", probed.rates_ahead);
  visit("widths", probed.widths);
  visit("samples", probed.samples);
  visit("elements", probed.elements);
  visit("tokens", probed.tokens);
  visit("learning_rate", probed.learning_rate);
  visit("data", probed.data);
  visit("loss", probed.loss);
  visit("mean_loss", probed.mean_loss);
  visit("norm", probed.norm);
  visit("unclipped_norm", probed.unclipped_norm);
}

void each_part(search::Phases& phases, const auto& visit) {
  visit("longest_sample", phases.longest_sample);
  visit("evaluation", phases.evaluation);
  visit("end", phases.end);
  visit("samples", phases.samples);
  visit("is_shortened", phases.is_shortened);
  visit("hurried_epochs", phases.hurried_epochs);
  visit("saved_bytes", phases.saved_bytes);
}

void each_part(search::DeclaredOption& option, const auto& visit) {
  visit("flags", option.flags);
  visit("name", option.name);
  visit("value", option.value);
  visit("switches_to", option.switches_to);
  visit("choices", option.choices);
}

void each_part(search::ScriptOptions& script, const auto& visit) {
  visit("options", script.options);
  visit("lacking_flags", script.lacking_flags);
  visit("origins", script.origins);
}

void each_part(search::Training& training, const auto& visit) {
  visit("probe", training.probed);
  visit("phases", training.phases);
  visit("script", training.script);
  visit("known_changes", training.known_changes);
  visit("refuted_setting", training.refuted_setting);
  visit("planned_steps", training.planned_steps);
  visit("dropped_batches", training.dropped_batches);
  visit("cards_taken", training.cards_taken);
  visit("logged_norm", training.logged_norm);
  visit("logged_learning_rate", training.logged_learning_rate);
}

template <typename T>
concept HasParts = std::same_as<T, search::Training> || std::same_as<T, search::Probed> ||
                   std::same_as<T, search::Phases> || std::same_as<T, search::ScriptOptions> ||
                   std::same_as<T, search::DeclaredOption>;

template <typename T>
Json written(T& value) {
  Json json;
  if constexpr (HasParts<T>) {
    each_part(value, [&](const char* name, auto& part) {
      if (Json item = written(part); !item.is_null()) json[name] = std::move(item);
    });
  } else if constexpr (requires { value.has_value(); }) {
    if (value) json = written(*value);
  } else if constexpr (std::same_as<T, search::Curve>) {
    for (const auto& [step, height] : value) json.push_back({step, height});
  } else if constexpr (requires { value.emplace_back(); }) {
    for (auto& item : value) json.push_back(written(item));
  } else {
    json = value;
  }
  return json;
}

template <typename T>
void take_from(const Json& json, T& value) {
  if constexpr (HasParts<T>) {
    each_part(value, [&](const char* name, auto& part) {
      if (json.contains(name)) take_from(json[name], part);
    });
  } else if constexpr (requires { value.has_value(); }) {
    take_from(json, value.emplace());
  } else if constexpr (std::same_as<T, search::Curve>) {
    for (const Json& point : json) value.push_back({point.at(0), point.at(1)});
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const Json& item : json) take_from(item, value.emplace_back());
  } else {
    json.get_to(value);
  }
}

}  // namespace

Json to_json(const search::Training& training) {
  search::Training copy = training;
  return written(copy);
}

std::string to_column(const search::Training& training) { return compact_json(to_json(training)); }

void from_column(const std::string& text, search::Training& training) {
  take_from(Json::parse(text), training);
}

}  // namespace partune::storage
