// What the vendors' code may ask of this machine: its variables, its drivers' files and its tools.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launcher/environment.h"
#include "launcher/process/capture.h"

namespace partune::launcher {

struct ToolRecord;  // what a machine's tools have answered, and what was said of them

// A vendor's program, such as nvidia-smi. Safe from any thread.
struct DeviceTool {
  std::string path;
  Environment environment;
  std::shared_ptr<ToolRecord> record;

  // Nothing if it took too long or was cancelled. A tool that has hung gets only a few seconds,
  // until it answers again.
  std::optional<Captured> run(const std::vector<std::string>& args, const Event& cancelled) const;
  // Empty in those cases too, and if it failed.
  std::string output(const std::vector<std::string>& args, const Event& cancelled) const;
  // The same for a question whose answer never changes, and is therefore kept.
  std::string lasting_output(const std::vector<std::string>& args, const Event& cancelled) const;
};

class LocalMachine {
 public:
  LocalMachine(Environment variables, std::filesystem::path root_folder);

  const Environment environment;
  const std::filesystem::path root;  // of dev, proc and sys

  std::string variable(const std::string& name) const;  // empty if it is not set
  std::optional<DeviceTool> tool(const std::string& name) const;

  // These take paths below the root, and give nothing for one that cannot be read.
  bool has(const std::string& path) const;
  std::string text(const std::string& path) const;  // trimmed
  // The numbers of a folder's entries such as xpu0 and xpu1, in ascending order.
  std::vector<int> numbered(const std::string& folder, std::string_view stem = "") const;

  void warn_once(const std::string& topic, const std::string& message) const;

 private:
  std::shared_ptr<ToolRecord> record_;
};

}  // namespace partune::launcher
