// Why a tree of processes is to be traced.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "launcher/process/call.h"

namespace partune::launcher {

class FileView;

struct Tracing {
  // If set, the tree is confined to this view of the files, and can signal no other process.
  const FileView* view = nullptr;

  // A program for which it is true waits for the tree's owner: before its first instruction, or,
  // if confined, before it connects to a listener outside. It runs in the keeper, and may take no
  // lock.
  std::function<bool(const Call&)> holds;
  bool slows_shells = false;  // see HeldShells

  bool is_wanted() const { return view != nullptr || holds; }
};

// Each tries it on a process, and says what the system refused.
std::optional<std::string> why_not_traceable();
std::optional<std::string> why_not_confinable();

}  // namespace partune::launcher
