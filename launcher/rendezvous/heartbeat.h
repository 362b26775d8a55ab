#pragma once

#include <memory>
#include <thread>
#include <vector>

#include "launcher/rendezvous/store.h"

namespace partune::launcher {

// Writes keys from a thread of its own and keeps them alive, through outages of the store. They
// expire lifetime_s after this object, or its process, has gone.
class Heartbeat {
 public:
  Heartbeat(std::unique_ptr<Store> store, std::vector<StoreEntry> entries, double lifetime_s);
  ~Heartbeat();

 private:
  std::unique_ptr<Store> store_;
  std::jthread thread_;
};

}  // namespace partune::launcher
