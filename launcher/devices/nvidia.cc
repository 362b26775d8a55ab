// NVIDIA's GPUs, through nvidia-smi.
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "launcher/devices/host_memory.h"
#include "launcher/devices/nvidia_smi.h"
#include "launcher/devices/tool_output.h"
#include "launcher/devices/vendor.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr char kNvidiaTool[] = "nvidia-smi";
constexpr char kCsvFormat[] = "--format=csv,noheader,nounits";

bool is_one_of(const Card& card, std::initializer_list<std::string_view> chips) {
  return std::ranges::any_of(words_of(card.model),
                             [&](const auto& word) { return std::ranges::count(chips, word) > 0; });
}

class NvidiaMeter : public Meter {
 public:
  NvidiaMeter(Vendor::Machine machine, DeviceTool tool, Labels labels)
      : machine_(std::move(machine)),
        tool_(std::move(tool)),
        labels_(labels.begin(), labels.end()) {}

  std::vector<Card> read(Detail detail, const Event& cancelled) override {
    if (cards_.empty()) identify(cancelled);
    if (detail == Detail::kIdentity && order_unknown_) return {};
    std::vector<Card> cards = cards_;
    if (cards.empty() || detail == Detail::kIdentity) return cards;
    const bool answered =
        add_load(cards, cancelled) && (detail == Detail::kLoad || add_processes(cards, cancelled));
    return answered ? cards : std::vector<Card>{};
  }

  std::string source() const override { return kNvidiaTool; }

  std::string why_unread() const override {
    if (!order_unknown_) return Meter::why_unread();
    return "this machine has GPUs of different models, which CUDA and nvidia-smi may number "
           "differently, so partune cannot tell the model and capacity of the job's GPUs; set "
           "CUDA_DEVICE_ORDER=PCI_BUS_ID and use nvidia-smi's numbers, or list UUIDs in "
           "CUDA_VISIBLE_DEVICES";
  }

 private:
  std::optional<Captured> ask_about_our_cards(const std::string& query,
                                              const Event& cancelled) const {
    return tool_.run({query, kCsvFormat, "--id=" + join(indices_)}, cancelled);
  }

  std::vector<Card> all_cards(const Event& cancelled) const {
    constexpr char kQuery[] =
        "--query-gpu=index,uuid,name,driver_version,memory.total,gpu_serial,display_active,"
        "display_mode";
    const std::string answer = tool_.lasting_output({kQuery, kCsvFormat}, cancelled);
    std::vector<Card> cards;
    for (const auto& row : parse_nvidia_rows(answer, split(kQuery).size())) {
      Card card{row[0], row[1], row[2], row[3], to_amount(row[4]).value_or(0),
                row[5], row[6], row[7]};
      // The first have no memory of their own. Linux manages that of the second, as a NUMA node.
      card.has_hosts_memory = is_one_of(card, {"GB10", "Thor", "Orin"});
      card.keeps_pages = card.has_hosts_memory || is_one_of(card, {"GH200", "GB200", "GB300"});
      if (card.has_hosts_memory)
        card.memory_mib = HostMemory(machine_->environment, machine_->root).usable_mib();
      cards.push_back(std::move(card));
    }
    return cards;
  }

  // CUDA counts the fastest card first unless told otherwise, and does not say which that is.
  bool is_order_unknown(const std::vector<Card>& all) const {
    return machine_->variable("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" && labels_.size() < all.size() &&
           std::ranges::count(all, all.front().model, &Card::model) < std::ssize(all) &&
           std::ranges::any_of(labels_, [](const auto& label) { return to_int(label) >= 0; });
  }

  void identify(const Event& cancelled) {
    const std::vector<Card> all = all_cards(cancelled);
    if (all.empty()) return;
    order_unknown_ = is_order_unknown(all);
    cards_ = order_unknown_ ? all : our_cards(all, cancelled);
    for (Card& card : cards_) {
      card.shared |= order_unknown_;
      if (std::ranges::count(indices_, card.index) == 0) indices_.push_back(card.index);
    }
  }

  std::vector<Card> our_cards(const std::vector<Card>& all, const Event& cancelled) const {
    const std::vector<MigInstance> instances =
        parse_mig_instances(tool_.lasting_output({"-L"}, cancelled));
    std::vector<Card> cards;
    for (const std::string& label : labels_) {
      auto instance = std::ranges::find_if(
          instances, [&](const MigInstance& each) { return each.uuid.starts_with(label); });
      const std::string& name = instance == instances.end() ? label : instance->card_uuid;
      const std::vector<Card> named = cards_named(all, {&name, 1});
      if (named.empty()) return {};
      Card& card = cards.emplace_back(named.front());
      // Of a card that is split, CUDA takes the first instance.
      if (instance == instances.end())
        instance = std::ranges::find(instances, card.uuid, &MigInstance::card_uuid);
      if (instance != instances.end()) shrink_to(*instance, card, cancelled);
    }
    return cards;
  }

  void shrink_to(const MigInstance& instance, Card& card, const Event& cancelled) const {
    const std::string report = tool_.lasting_output({"-q", "-x", "--id=" + card.index}, cancelled);
    card.memory_mib = parse_mig_memory_mib(report, instance.index).value_or(instance.nominal_mib());
    card.model += " MIG " + instance.profile;
    card.shared = true;
  }

  bool add_load(std::vector<Card>& cards, const Event& cancelled) {
    // Newer drivers say clocks_event_reasons, and keep this name as an alias.
    const std::string query =
        std::string("--query-gpu=index,utilization.gpu,memory.used") +
        (reads_clocks_ ? ",clocks_throttle_reasons.active,clocks.sm,clocks.max.sm" : "");
    const std::optional<Captured> answer = ask_about_our_cards(query, cancelled);
    if (!answer) return false;
    // One field that it does not know fails the whole query.
    if (answer->code != 0) return std::exchange(reads_clocks_, false) && add_load(cards, cancelled);
    const auto rows = parse_nvidia_rows(answer->output, split(query).size());
    for (Card& card : cards) {
      for (const auto& row : rows) {
        if (row[0] != card.index) continue;
        card.busy_percent = to_amount(row[1]);
        card.used_mib = to_amount(row[2]);
        if (reads_clocks_) card.throttling = parse_throttling(row[3], row[4], row[5]);
      }
    }
    return !rows.empty();
  }

  bool add_processes(std::vector<Card>& cards, const Event& cancelled) const {
    constexpr char kQuery[] = "--query-compute-apps=pid,gpu_uuid,used_memory,process_name";
    const std::optional<Captured> answer = ask_about_our_cards(kQuery, cancelled);
    if (!answer || answer->code != 0) return false;
    for (const auto& row : parse_nvidia_rows(answer->output, split(kQuery).size())) {
      const std::optional<double> mib = to_amount(row[2]);
      for (Card& card : cards) {
        if (mib && row[1] == card.uuid) card.processes.push_back({*to_int(row[0]), *mib, row[3]});
      }
    }
    return true;
  }

  const Vendor::Machine machine_;
  const DeviceTool tool_;
  const std::vector<std::string> labels_;
  std::vector<Card> cards_;  // all the machine's, if the order is unknown
  std::vector<std::string> indices_;
  bool order_unknown_ = false;
  bool reads_clocks_ = true;
};

class Nvidia : public Vendor {
 public:
  using Vendor::Vendor;

  std::string kind() const override { return "gpu"; }
  std::string visible_variable() const override { return kCudaVariable; }
  bool is_present() const override { return device_files() > 0; }

  // The tool knows better than /dev, which may have files for cards that we cannot use, or none.
  std::size_t count() const override {
    const std::optional<DeviceTool> tool = machine_->tool(kNvidiaTool);
    if (!tool) return device_files();
    const std::optional<Captured> answer = tool->run({"--query-gpu=index", kCsvFormat}, Event());
    if (answer && trim(answer->output) == "No devices were found") return 0;
    const std::size_t listed =
        answer && answer->code == 0 ? parse_nvidia_rows(answer->output, 1).size() : 0;
    if (listed > 0) return listed;
    const std::size_t files = device_files();
    machine_->warn_once("count", fmt::format("nvidia-smi {}, so partune goes by /dev, which has {} "
                                             "NVIDIA GPUs; CUDA_VISIBLE_DEVICES overrules that",
                                             answer ? "failed" : "did not answer", files));
    return files;
  }

  std::unique_ptr<Meter> meter(const Devices& /*devices*/, Labels labels) const override {
    std::optional<DeviceTool> tool = machine_->tool(kNvidiaTool);
    return tool ? std::make_unique<NvidiaMeter>(machine_, std::move(*tool), labels) : nullptr;
  }

 private:
  std::size_t device_files() const { return machine_->numbered("dev", "nvidia").size(); }
};

}  // namespace

std::shared_ptr<const Vendor> nvidia(const Vendor::Machine& machine) {
  return std::make_shared<Nvidia>(machine);
}

}  // namespace partune::launcher
