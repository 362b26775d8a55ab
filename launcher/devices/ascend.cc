// Huawei's Ascend NPUs, through npu-smi.
#include <algorithm>
#include <map>

#include "launcher/devices/tool_output.h"
#include "launcher/devices/vendor.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

constexpr char kPaddleNpuVariable[] = "NPU_VISIBLE_DEVICES";

// The first table has a row for a board and under it one for its chip, which is what a worker uses:
//   | 0  910B4 | OK           | 91.8  41  0 / 0                |
//   | 0        | 0000:C1:00.0 | 87    0 / 0     30750/ 32768   |
// The second has a row for each process:
//   | 0  0     | 4321         | python3       | 30000          |
class NpuSmiReader {
 public:
  void take(const std::string& line) {
    const std::vector<std::string> cells = split(line, '|');
    if (cells.empty()) return;
    if (cells[0].starts_with("npu-smi")) {
      version_ = to_name(between(cells[0] + " ", "Version: ", " "));
    } else if (cells.size() >= 4 && cells[1] == "Process id") {
      in_processes_ = true;
      in_megabytes_ = cells[3].ends_with("(MB)");
    } else if (cells.size() >= 3) {
      const std::vector<std::string> ids = words_of(cells[0]);
      if (ids.empty() || to_int(ids[0]).value_or(-1) < 0) return;
      if (in_processes_) {
        take_process(ids, cells);
      } else if (ids.size() > 1 && !is_chip_row(cells)) {
        board_ = ids[0];
        model_ = to_name(ids[1].starts_with("Ascend") ? ids[1] : "Ascend " + ids[1]);
      } else if (!board_.empty()) {
        take_chip(ids[0], cells[2]);
      }
    }
  }

  std::vector<Card> cards;

 private:
  static bool is_chip_row(const std::vector<std::string>& cells) {
    return cells[1] == "NA" || cells[1].find(':') != std::string::npos;
  }

  // Its figures are the load, then "used / total" of its memory and of its HBM, if it has any.
  void take_chip(const std::string& chip, std::string figures) {
    std::ranges::replace(figures, '/', ' ');
    const std::vector<std::string> words = words_of(figures);
    Card card{.index = std::to_string(cards.size()), .model = model_, .driver_version = version_};
    if (!words.empty()) card.busy_percent = to_amount(words[0]);
    for (std::size_t at = 1; at + 1 < words.size(); at += 2) {
      const double total_mib = to_amount(words[at + 1]).value_or(0);
      if (total_mib == 0) continue;
      card.memory_mib = total_mib;
      card.used_mib = to_amount(words[at]);
    }
    positions_[{board_, chip}] = cards.size();
    cards.push_back(std::move(card));
  }

  void take_process(const std::vector<std::string>& ids, const std::vector<std::string>& cells) {
    const auto position = positions_.find({ids[0], ids.size() > 1 ? ids[1] : "0"});
    if (!in_megabytes_ || cells.size() < 4 || position == positions_.end()) return;
    const std::optional<int> pid = to_int(cells[1]);
    const std::optional<double> mib = to_amount(cells[3]);
    if (pid && mib) cards[position->second].processes.push_back({*pid, *mib, to_name(cells[2])});
  }

  std::string version_;
  std::string board_;
  std::string model_;
  std::map<std::pair<std::string, std::string>, std::size_t> positions_;  // by board and chip
  bool in_processes_ = false;
  bool in_megabytes_ = false;
};

class Ascend : public Vendor {
 public:
  using Vendor::Vendor;

  std::string kind() const override { return "npu"; }
  bool is_plug_in() const override { return true; }
  std::size_t count() const override { return machine_->numbered("dev", "davinci").size(); }
  bool counts_in_ascending_order() const override { return true; }

  std::string visible_variable() const override {
    const Environment& environment = machine_->environment;
    return environment.contains(kPaddleNpuVariable) && !environment.contains(kAscendVariable)
               ? kPaddleNpuVariable
               : kAscendVariable;
  }

  // The device files keep the host's numbers, but the runtime counts them from 0.
  std::vector<std::string> labels_of_host_numbers(Labels numbers) const override {
    const std::vector<int> chips = machine_->numbered("dev", "davinci");
    std::vector<std::string> labels;
    for (const std::string& number : numbers) {
      const auto chip = std::ranges::find(chips, to_int(number).value_or(-1));
      if (chip == chips.end()) return {numbers.begin(), numbers.end()};
      labels.push_back(std::to_string(chip - chips.begin()));
    }
    return labels;
  }

  // The runtime obeys only its own variable, and only if that is in ascending order.
  Environment narrowing(const Devices& devices, Labels labels) const override {
    Environment variables = Vendor::narrowing(devices, labels);
    if (variables.empty() && !is_hidden_only_from_paddle(devices)) return variables;
    narrow_too(kPaddleNpuVariable, labels, variables);
    std::vector<std::string> ascending(labels.begin(), labels.end());
    if (lists_host_numbers(devices)) ascending = labels_of_host_numbers(labels);
    std::ranges::sort(ascending, {}, [](const std::string& label) { return to_int(label); });
    variables[kAscendVariable] = join(ascending);
    return variables;
  }

  std::unique_ptr<Meter> meter(const Devices& /*devices*/, Labels labels) const override {
    return listing_meter(machine_->tool("npu-smi"), {"info"}, parse_npu_smi, labels);
  }

 private:
  // In a container that has just the listed chips, the list may have the host's numbers for them.
  bool is_hidden_only_from_paddle(const Devices& devices) const {
    return devices.visible_variable == kPaddleNpuVariable && devices.visible.size() < count();
  }

  bool lists_host_numbers(const Devices& devices) const {
    const int chips = static_cast<int>(count());
    return devices.visible_variable == kPaddleNpuVariable &&
           std::ranges::any_of(devices.visible,
                               [&](const std::string& label) { return to_int(label) >= chips; });
  }
};

}  // namespace

std::vector<Card> parse_npu_smi(std::string_view output) {
  NpuSmiReader reader;
  for (const std::string& line : split(output, '\n')) reader.take(line);
  return std::move(reader.cards);
}

std::shared_ptr<const Vendor> ascend(const Vendor::Machine& machine) {
  return std::make_shared<Ascend>(machine);
}

}  // namespace partune::launcher
