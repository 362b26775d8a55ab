#include "tuner/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "tuner/command/confinement.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

std::string with_underscores(std::string word) {
  if (word.size() > 2 && word.starts_with("--")) {
    std::replace(word.begin() + 2, std::ranges::find(word, '='), '-', '_');
  }
  return word;
}

}  // namespace

struct CommandLine::State {
  CLI::App app;
  std::string usage_end;
};

CommandLine::CommandLine(const std::string& command, const std::string& description,
                         const std::string& examples)
    : state_(std::make_unique<State>()) {
  state_->app.name("partune " + command)->description(description);
  state_->app.footer("Examples:\n" + examples);
  state_->app.option_defaults()->take_last();
}

CommandLine::~CommandLine() = default;

void CommandLine::positional(const std::string& name, std::string& value, const std::string& help) {
  state_->app.add_option(name, value, help)->required();
}

void CommandLine::positional(const std::string& name, std::vector<std::string>& values,
                             const std::string& help) {
  state_->app.add_option(name, values, help)->required()->take_all();
}

void CommandLine::flag(const std::string& names, bool& value, const std::string& help) {
  state_->app.add_flag(names, value, help);
}

void CommandLine::option(const std::string& names, std::string& value, const std::string& help) {
  state_->app.add_option(names, value, help);
}

void CommandLine::option(const std::string& names, std::vector<std::string>& values,
                         const std::string& help) {
  state_->app.add_option(names, values, help)->allow_extra_args(false)->take_all();
}

void CommandLine::option(const std::string& names, std::optional<std::int64_t>& value,
                         const std::string& help) {
  state_->app.add_option_function<std::int64_t>(
      names, [&value](const std::int64_t& given) { value = given; }, help);
}

void CommandLine::option(const std::string& names, std::optional<double>& value,
                         const std::string& help) {
  state_->app.add_option_function<double>(
      names,
      [&value, names](const double& given) {
        if (!std::isfinite(given)) throw CLI::ValidationError(names, "give a finite number");
        value = given;
      },
      help);
}

void CommandLine::choice(const std::string& names, std::string& value,
                         const std::vector<std::string>& allowed, const std::string& help) {
  state_->app.add_option(names, value, help)->check(CLI::IsMember(allowed));
}

void CommandLine::end_usage_with(const std::string& words) { state_->usage_end = " " + words; }

bool CommandLine::parse(Arguments args) {
  std::vector<std::string> reversed(args.size());  // CLI11 takes words from the back
  std::transform(args.rbegin(), args.rend(), reversed.begin(), with_underscores);
  try {
    state_->app.parse(reversed);
    return true;
  } catch (const CLI::CallForHelp&) {
    std::string help = state_->app.help();
    help.insert(help.find('\n', help.find("Usage:")), state_->usage_end);
    std::fputs(help.c_str(), stdout);
    return false;
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + "; see `" + state_->app.get_name() + " --help`");
  }
}

void add_confinement_flags(CommandLine& line, Confinement& confinement) {
  line.option("--writable", confinement.writable, Confinement::kWritableHelp);
  line.option("--let_run", confinement.let_run, Confinement::kLetRunHelp);
  line.flag("--unconfined", confinement.is_off, Confinement::kOffHelp);
}

}  // namespace partune::tuner
