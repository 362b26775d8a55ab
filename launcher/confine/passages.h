// The places in which a confined process writes for real.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/environment.h"

namespace partune::launcher {

// How much of what a process does there is real. Each includes those before it.
enum class Reach {
  kNothing,
  kOnTheWay,      // making a folder above a passage
  kNewFiles,      // as in a cache: what was there before is neither changed nor removed
  kSharedMemory,  // writing into what was there, short of emptying it
  kContents,      // emptying or replacing it
  kEverything,
};

struct Passage {
  std::string path;  // absolute
  Reach reach = Reach::kEverything;
  bool is_pattern = false;  // for glob(3)
};

class Passages {
 public:
  void add(Passage passage);
  void add_shared_memory();

  // The caches of models, data sets and compilers, for a process with these variables and folder.
  void add_caches(const Environment& environment, const std::filesystem::path& working_folder);

  Reach reach_at(std::string_view path) const;  // absolute, and without links
  const std::vector<Passage>& all() const { return passages_; }

 private:
  std::vector<Passage> passages_;
  std::set<std::string> caches_seen_;  // as they were spelt
};

}  // namespace partune::launcher
