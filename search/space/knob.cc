#include "search/space/knob.h"

#include <algorithm>

namespace partune::search {

KnobSetting KnobSetting::of(const Config& config, std::span<const Knob> knobs) {
  KnobSetting setting{config};
  for (const Knob& knob : knobs) {
    const auto found = std::ranges::find(knob.values, to_text(config.get(knob.name)), to_text);
    const bool is_set = found != knob.values.end() && !is_null(config.get(knob.name));
    setting.places.push_back(is_set ? found - knob.values.begin() : knob.own);
    if (is_set) setting.candidate.erase(knob.name);
  }
  return setting;
}

Config KnobSetting::config(std::span<const Knob> knobs) const {
  Config whole = candidate;
  for (std::size_t at = 0; at < knobs.size(); ++at) {
    if (places[at] != knobs[at].own) whole.set(knobs[at].name, knobs[at].values[places[at]]);
  }
  return whole;
}

}  // namespace partune::search
