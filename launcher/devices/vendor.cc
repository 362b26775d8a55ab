#include "launcher/devices/vendor.h"

#include <algorithm>

#include "launcher/text.h"

namespace partune::launcher {
namespace {

class ListingMeter : public Meter {
 public:
  using Parser = std::vector<Card> (*)(std::string_view);

  ListingMeter(DeviceTool tool, std::vector<std::string> args, Parser parse, Labels labels)
      : tool_(std::move(tool)),
        args_(std::move(args)),
        parse_(parse),
        labels_(labels.begin(), labels.end()) {}

  std::vector<Card> read(Detail /*detail*/, const Event& cancelled) override {
    return cards_named(parse_(tool_.output(args_, cancelled)), labels_);
  }

  std::string source() const override { return std::filesystem::path(tool_.path).filename(); }

 private:
  const DeviceTool tool_;
  const std::vector<std::string> args_;
  const Parser parse_;
  const std::vector<std::string> labels_;
};

}  // namespace

std::string Meter::why_unread() const {
  return source() +
         " gave no reading of the job's devices, so partune cannot tell their memory or who else "
         "uses them; it goes by the logs, and by `cluster` in the tuner file";
}

Environment Vendor::narrowing(const Devices& devices, Labels labels) const {
  if (std::ranges::equal(labels, devices.visible)) return {};
  return {{devices.visible_variable, join(labels)}};
}

void Vendor::narrow_too(const std::string& variable, Labels labels, Environment& variables) const {
  const auto listed = listed_labels(machine_->environment, variable);
  if (listed && has_all(*listed, labels)) variables.emplace(variable, join(labels));
}

std::optional<std::vector<std::string>> listed_labels(const Environment& environment,
                                                      const std::string& variable) {
  const std::string list = lookup(environment, variable).value_or("all");
  if (list == "all") return std::nullopt;
  std::vector<std::string> labels = split(list);
  const auto ends_list = [](const std::string& label) {
    return label.starts_with('-') || label == "NoDevFiles";
  };
  labels.erase(std::ranges::find_if(labels, ends_list), labels.end());
  return labels;
}

bool has_all(Labels list, Labels labels) {
  return std::ranges::all_of(
      labels, [&](const std::string& label) { return std::ranges::count(list, label) > 0; });
}

std::unique_ptr<Meter> listing_meter(std::optional<DeviceTool> tool, std::vector<std::string> args,
                                     std::vector<Card> (*parse)(std::string_view), Labels labels) {
  if (!tool) return nullptr;
  return std::make_unique<ListingMeter>(std::move(*tool), std::move(args), parse, labels);
}

std::vector<Card> cards_named(const std::vector<Card>& cards, Labels labels) {
  std::vector<Card> named;
  for (const std::string& label : labels) {
    const auto has_uuid = [&](const Card& card) {
      return to_lower(card.uuid).starts_with(to_lower(label));
    };
    const std::ptrdiff_t position =
        to_int(label).value_or(std::ranges::find_if(cards, has_uuid) - cards.begin());
    if (position < 0 || position >= std::ssize(cards)) return {};
    named.push_back(cards[position]);
  }
  return named;
}

std::vector<Card> describe_cards(const Devices& devices, const std::vector<std::string>& labels) {
  if (!devices.vendor || labels.empty()) return {};
  const std::unique_ptr<Meter> meter = devices.vendor->meter(devices, labels);
  if (!meter) return {};
  std::vector<Card> cards = meter->read(Meter::Detail::kIdentity, Event());
  if (cards.empty()) devices.vendor->machine()->warn_once(kUnreadTopic, meter->why_unread());
  return cards;
}

}  // namespace partune::launcher
