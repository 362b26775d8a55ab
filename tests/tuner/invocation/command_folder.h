// An empty working folder, for commands and their files.
#pragma once

#include <gtest/gtest.h>

#include "launcher/text.h"
#include "storage/scratch_folder.h"
#include "tuner/invocation/invocation.h"
#include "tuner/text/files.h"

namespace partune::tuner {

class CommandFolder : public testing::Test {
 public:
  CommandFolder() { std::filesystem::current_path(folder_.path()); }
  ~CommandFolder() override {
    std::error_code gone;
    std::filesystem::current_path(before_, gone);
  }

  static void write(const std::string& name, std::string_view text) {
    write_file_atomically(std::filesystem::absolute(name), text);
  }

  static Invocation command(std::string_view line, launcher::Environment variables = {}) {
    return Invocation({"train.py", launcher::split(line, ' '), std::move(variables)});
  }

 private:
  std::filesystem::path before_ = std::filesystem::current_path();
  storage::ScratchFolder folder_;
};

}  // namespace partune::tuner
