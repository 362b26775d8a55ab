// One interface to count, select and read the devices of any vendor.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "launcher/devices/card.h"
#include "launcher/devices/local_machine.h"

namespace partune::launcher {

constexpr char kCudaVariable[] = "CUDA_VISIBLE_DEVICES";
constexpr char kHipVariable[] = "HIP_VISIBLE_DEVICES";
constexpr char kRocrVariable[] = "ROCR_VISIBLE_DEVICES";
constexpr char kAscendVariable[] = "ASCEND_RT_VISIBLE_DEVICES";
constexpr char kXpuVariable[] = "XPU_VISIBLE_DEVICES";

constexpr char kUnreadTopic[] = "unread";  // for LocalMachine::warn_once

using Labels = std::span<const std::string>;

// Reads some cards, again and again, for one thread at a time.
class Meter {
 public:
  // Each includes those before it, and may cost another call of the vendor's tool.
  enum class Detail { kIdentity, kLoad, kProcesses };

  virtual ~Meter() = default;

  // No cards if the tool fails, hangs or prints rubbish, or once `cancelled` is raised.
  virtual std::vector<Card> read(Detail detail, const Event& cancelled) = 0;

  virtual std::string source() const = 0;  // the tool or the files, for messages

  virtual std::string why_unread() const;  // a warning, after read() has given no cards
};

class Vendor {
 public:
  using Machine = std::shared_ptr<const LocalMachine>;

  explicit Vendor(Machine machine) : machine_(std::move(machine)) {}
  virtual ~Vendor() = default;

  const Machine& machine() const { return machine_; }

  virtual std::string kind() const = 0;  // as in FLAGS_selected_<kind>s
  virtual bool is_plug_in() const { return false; }

  // The variable that says which devices are visible, or would if it were set.
  virtual std::string visible_variable() const = 0;

  // Whether its driver's files are here. Runs no program.
  virtual bool is_present() const { return count() > 0; }

  // How many devices a process has if no variable hides any.
  virtual std::size_t count() const = 0;

  // Of the labels in its variable, those that the runtime would find. Throws UsageError.
  virtual std::vector<std::string> reachable(std::vector<std::string> listed) const {
    return listed;
  }

  // The labels of the cards that have these numbers on the host, which differ in a container.
  virtual std::vector<std::string> labels_of_host_numbers(Labels numbers) const {
    return {numbers.begin(), numbers.end()};
  }

  // Whether the runtime counts the listed cards by their numbers, and not in the list's order.
  virtual bool counts_in_ascending_order() const { return false; }

  // The variables under which a process sees just these of the visible devices.
  virtual Environment narrowing(const Devices& devices, Labels labels) const;

  // Null if there is nothing to read them with. Runs no program.
  virtual std::unique_ptr<Meter> meter(const Devices& devices, Labels labels) const = 0;

 protected:
  // Adds this list to those that are narrowed, if it is set and has all the labels.
  void narrow_too(const std::string& variable, Labels labels, Environment& variables) const;

  Machine machine_;
};

// Nothing if the variable hides no device. As in CUDA, the list ends at a negative number, or at
// the word that Slurm writes for a job without cards.
std::optional<std::vector<std::string>> listed_labels(const Environment& environment,
                                                      const std::string& variable);

bool has_all(Labels list, Labels labels);

// For a tool that reports all cards in one call, in the order in which the labels count them.
std::unique_ptr<Meter> listing_meter(std::optional<DeviceTool> tool, std::vector<std::string> args,
                                     std::vector<Card> (*parse)(std::string_view), Labels labels);

// The cards that the labels name, by position or by the start of a UUID. None if one is missing.
std::vector<Card> cards_named(const std::vector<Card>& cards, Labels labels);

std::shared_ptr<const Vendor> nvidia(const Vendor::Machine& machine);
std::shared_ptr<const Vendor> amd(const Vendor::Machine& machine);
std::shared_ptr<const Vendor> kunlunxin(const Vendor::Machine& machine);  // Paddle's XPUs
std::shared_ptr<const Vendor> ascend(const Vendor::Machine& machine);
std::shared_ptr<const Vendor> cambricon(const Vendor::Machine& machine);

// The vendor that PADDLE_XCCL_BACKEND names, whether or not it is one of those.
std::shared_ptr<const Vendor> plug_in(const Vendor::Machine& machine, const std::string& backend);

}  // namespace partune::launcher
