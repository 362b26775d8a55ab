// One device, as its vendor's tool or driver reports it.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "launcher/devices/devices.h"

namespace partune::launcher {

struct CardProcess {
  pid_t pid = 0;  // in a container, often the host's
  double memory_mib = 0;
  std::string name;
};

struct Throttling {
  std::string reason;  // "heat"; empty if nothing held the clock back
  double clock_mhz = 0;
  double full_clock_mhz = 0;
};

// What a vendor does not report stays empty.
struct Card {
  std::string index;  // the vendor's own number for it
  std::string uuid;
  std::string model;
  std::string driver_version;
  double memory_mib = 0;
  std::string serial;
  std::string display_active;
  std::string display_mode;
  bool has_hosts_memory = false;
  bool keeps_pages = false;  // the memory of a process that has ended may still count as used

  std::optional<double> used_mib;  // by everybody
  std::optional<double> busy_percent;
  Throttling throttling;
  std::vector<CardProcess> processes;
  // Its load may well be other jobs': we have only a part of it, or perhaps another card.
  bool shared = false;
};

// The model and capacity of the cards with these labels. None if the vendor's tool is missing, or
// with a warning if it hangs or prints rubbish.
std::vector<Card> describe_cards(const Devices& devices, const std::vector<std::string>& labels);

}  // namespace partune::launcher
