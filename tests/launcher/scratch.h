// Shared by the launcher's tests.
#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <sstream>
#include <thread>

#include "launcher/deadline.h"
#include "launcher/options.h"

namespace partune::launcher {

class ScratchTest : public testing::Test {
 protected:
  ScratchTest() {
    std::string pattern = testing::TempDir() + "partune-XXXXXX";
    folder = mkdtemp(pattern.data());
  }
  ~ScratchTest() override {
    std::error_code still_written;
    std::filesystem::remove_all(folder, still_written);
  }

  std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(folder / name).rdbuf();
    return text.str();
  }

  std::filesystem::path folder;
};

[[nodiscard]] inline bool eventually(const std::function<bool()>& condition) {
  const Deadline deadline(60);
  while (!condition()) {
    if (deadline.passed()) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return true;
}

inline LaunchOptions options_of(std::vector<std::string> words, Environment environment = {}) {
  environment.insert({{"PATH", "/usr/bin:/bin"}, {"CUDA_VISIBLE_DEVICES", ""}});
  return *parse_launch_options(words, {}, std::move(environment));
}

}  // namespace partune::launcher
