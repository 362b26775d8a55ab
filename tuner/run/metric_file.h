// Follows metric_cfg.file, without taking what earlier trials left in it for this one's.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "launcher/process/log_tail.h"
#include "tuner/run/job_source.h"

namespace partune::tuner {

class MetricFile {
 public:
  MetricFile(const NodeJob& job, const launcher::FileView* view);  // before the workers start

  void read(const std::function<void(std::string_view)>& consume);

 private:
  // A file that was there before.
  struct Earlier {
    std::filesystem::file_time_type written;
    std::uint64_t size_bytes = 0;
    std::string last_bytes;
  };

  std::vector<std::filesystem::path> matches() const;

  std::vector<std::string> patterns_;  // the user's, and the same within each store of the view
  std::map<std::filesystem::path, Earlier> earlier_;
  std::optional<launcher::LogTail> tail_;
};

}  // namespace partune::tuner
