#include "launcher/process/held_shells.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#include "launcher/starters.h"

namespace partune::launcher {

bool HeldShells::hold(pid_t parent, pid_t child) {
  constexpr double kLongestHoldS = 2;
  std::error_code gone;
  if (!is_shell(
          std::filesystem::read_symlink("/proc/" + std::to_string(parent) + "/exe", gone).native()))
    return false;
  if (empty()) patience_ = Deadline(kLongestHoldS);
  by_child_[child] = parent;
  return true;
}

std::vector<pid_t> HeldShells::release_parent_of(pid_t child) {
  const auto held = by_child_.extract(child);
  return held ? std::vector{held.mapped()} : std::vector<pid_t>{};
}

std::vector<pid_t> HeldShells::release_if_quiet(const std::set<pid_t>& traced) {
  const auto is_busy = [&](pid_t pid) {
    std::string stat;
    std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat);
    const auto is_held = [&](const auto& each) { return each.second == pid; };
    return !stat.empty() && stat[stat.rfind(')') + 2] != 'S' &&
           std::ranges::none_of(by_child_, is_held);
  };
  const auto is_unborn = [&](const auto& each) {
    return !traced.contains(each.first) && is_busy(each.first);
  };
  if (!patience_.passed() &&
      (std::ranges::any_of(traced, is_busy) || std::ranges::any_of(by_child_, is_unborn)))
    return {};
  return release_all();
}

std::vector<pid_t> HeldShells::release_all() {
  std::vector<pid_t> shells;
  for (const auto& [child, parent] : std::exchange(by_child_, {})) shells.push_back(parent);
  return shells;
}

}  // namespace partune::launcher
