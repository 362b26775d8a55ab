// One command's flags. It keeps CLI11, which is slow to compile, in a single source file, and lets
// hyphens stand for underscores everywhere.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace partune::tuner {

using Arguments = std::span<const std::string>;

class CommandLine {
 public:
  CommandLine(const std::string& command, const std::string& description,
              const std::string& examples);
  ~CommandLine();

  // Required. The second form takes one word or more.
  void positional(const std::string& name, std::string& value, const std::string& help);
  void positional(const std::string& name, std::vector<std::string>& values,
                  const std::string& help);

  // Names are written as "--seed" or "-o,--output". A vector collects repetitions.
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, std::string& value, const std::string& help);
  void option(const std::string& names, std::vector<std::string>& values, const std::string& help);
  void option(const std::string& names, std::optional<std::int64_t>& value,
              const std::string& help);
  void option(const std::string& names, std::optional<double>& value, const std::string& help);
  void choice(const std::string& names, std::string& value, const std::vector<std::string>& allowed,
              const std::string& help);

  // For the help, if words that the caller parses follow the flags.
  void end_usage_with(const std::string& words);

  // False if help was asked for and printed. Throws InputError.
  bool parse(Arguments args);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

struct Confinement;
void add_confinement_flags(CommandLine& line, Confinement& confinement);

}  // namespace partune::tuner
