// Reads a sweep's database, running or not.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "storage/records.h"

namespace SQLite {
class Database;
}

namespace partune::storage {

// Every method throws OpenError if the file turns out to be damaged.
class Reader {
 public:
  // Works on a private snapshot: it takes no lock, so it cannot hold up a running sweep, and it
  // never changes the file, not even to migrate it or to recover it after a crash.
  explicit Reader(const std::filesystem::path& path);
  Reader(Reader&& other) noexcept;
  ~Reader();

  // Gives `work` one state of the file, like the constructor, but mostly without copying the file.
  // It calls `work` again if the file changed meanwhile.
  static void consult(const std::filesystem::path& path,
                      const std::function<void(const Reader&)>& work);

  std::vector<Run> runs() const;                                            // oldest first
  std::vector<Trial> trials() const;                                        // by id
  std::map<std::int64_t, std::vector<search::Sample>> all_samples() const;  // by trial id
  bool has_series(const std::string& name) const;
  std::optional<double> series_peak(std::int64_t trial_id, const std::string& name) const;
  std::vector<Launch> launches(std::int64_t trial_id) const;  // the trial's, then the final ones
  std::vector<search::RuledOut> pruned() const;
  std::vector<search::RuledOut> first_pruned(const std::string& rule, std::int64_t most) const;
  std::map<std::string, std::int64_t> pruned_counts() const;  // of the rows of pruned(), by rule
  std::map<std::string, std::int64_t> static_rule_counts() const;

 protected:
  Reader(std::unique_ptr<SQLite::Database> database, std::string shown_path);

  std::unique_ptr<SQLite::Database> database_;
  std::string shown_path_;
};

}  // namespace partune::storage
