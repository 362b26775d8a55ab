#include "tests/fuzz/targets.h"

#include <algorithm>
#include <stdexcept>

#include "launcher/cluster/address.h"
#include "launcher/cluster/slurm.h"
#include "launcher/devices/gpu_log.h"
#include "launcher/devices/nvidia_smi.h"
#include "launcher/devices/tool_output.h"
#include "launcher/rendezvous/peer_watch.h"
#include "launcher/starters.h"
#include "launcher/text.h"
#include "search/space/expression.h"
#include "search/space/pattern.h"
#include "storage/scratch_folder.h"
#include "tuner/adopt/job_command.h"
#include "tuner/observe/digest.h"
#include "tuner/observe/observer.h"
#include "tuner/run/nodes/messages.h"
#include "tuner/text/csv.h"
#include "tuner/text/display.h"
#include "tuner/text/document.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::fuzz {
namespace {

template <typename Refusal>
void allowing(const auto& work) {
  try {
    work();
  } catch (const Refusal&) {
    return;
  }
}

void require(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

tuner::Verdict read_log(const char* metric, std::string_view first, std::string_view rest) {
  tuner::TrialObserver observer({metric},
                                {.early_stop = true, .hang_detection = true, .best_score = 5});
  observer.feed(0, first, 1);
  observer.feed(0, rest, 1);
  observer.advice(2);
  observer.worker_exited(0, static_cast<int>((first.size() + rest.size()) % 2), 3);
  tuner::parse_digest(to_json_text(observer.take_digest(3)));
  return observer.finish(3, {});
}

void log(std::string_view input) {
  const std::size_t cut = input.size() / 3;
  for (const char* metric : {"ips", "it/s"}) {
    const tuner::Verdict whole = read_log(metric, input, "");
    const tuner::Verdict pieces = read_log(metric, input.substr(0, cut), input.substr(cut));
    require(
        whole.result.outcome == pieces.result.outcome && whole.result.score == pieces.result.score,
        "where a log is cut changes its verdict");
    require(tuner::printable(whole.evidence.line) == whole.evidence.line,
            "the evidence is not printable");
  }
}

void pattern(std::string_view input) {
  const search::Config config = search::Config().set(search::Dim::kMp, 4).set("kernel", "flash");
  const std::vector<std::string> extras{"kernel"};
  allowing<std::invalid_argument>([&] { search::Pattern(input).matches(config); });
  allowing<std::invalid_argument>(
      [&] { search::Expression(input, extras).evaluate({config, {.global_batch_size = 8}, {}}); });
}

void csv(std::string_view input) {
  constexpr std::string_view kKnown[] = {"mp_degree"};
  allowing<tuner::InputError>([&] {
    const tuner::CsvTable table(input, "a.csv", kKnown);
    for (std::size_t row = 0; row < table.row_count(); ++row) {
      allowing<tuner::InputError>([&] { table.config(row); });
      for (std::size_t column = 0; column < table.header().size(); ++column) {
        table.value(row, column);
        allowing<tuner::InputError>([&] { table.integer(row, column); });
      }
    }
  });
}

void document(std::string_view input) {
  std::string copy;
  allowing<tuner::InputError>([&] {
    copy = to_compact_json(parse_document(std::string(input), tuner::Syntax::kJson, "a.json").root);
  });
  for (const tuner::Syntax syntax :
       {tuner::Syntax::kJson, tuner::Syntax::kYaml, tuner::Syntax::kToml}) {
    allowing<tuner::InputError>([&] {
      const tuner::Document read = parse_document(std::string(input), syntax, "a");
      if (read.root.children.empty() || !read.root.is_object()) return;
      tuner::Node root = read.root;
      root.children.erase(root.children.begin());
      root.set("added", tuner::Node::from_value(true));
      require(parse_document(rewritten(read, root), syntax, "copy").root.find("added") != nullptr,
              "an edit of a file is lost");
    });
  }
  if (copy.empty()) return;
  require(to_compact_json(parse_document(copy, tuner::Syntax::kJson, "copy.json").root) == copy,
          "a copy of a file reads differently");
}

void node_list(std::string_view input) {
  launcher::parse_endpoint(input);
  allowing<launcher::UsageError>([&] { launcher::expand_node_list(input); });
}

void message(std::string_view input) {
  const std::string text(input);
  launcher::parse_news(text);
  for (const auto mode : {launcher::Mode::kCollective, launcher::Mode::kPs}) {
    launcher::parse_record({"/job/info/abcdef/0", text}, mode);
  }
  allowing<std::runtime_error>([&] { encode(tuner::decode_hello(text)); });
  allowing<std::runtime_error>([&] { encode(tuner::decode_orders(text)); });
  allowing<std::runtime_error>([&] { encode(tuner::decode_bulletin(text)); });
  allowing<std::runtime_error>([&] {
    tuner::TrialObserver observer({"ips"}, {.early_stop = true, .hang_detection = true});
    observer.absorb(tuner::parse_digest(text), 1);
    observer.advice(2);
    observer.finish(3, {});
  });
}

void device_tool(std::string_view input) {
  for (const auto parse :
       {launcher::parse_npu_smi, launcher::parse_xpu_smi, launcher::parse_cnmon}) {
    const std::vector<launcher::Card> cards = parse(input);
    for (const launcher::Card& card : cards) {
      require(card.memory_mib >= 0 && card.used_mib.value_or(0) >= 0, "a card has negative memory");
      require(tuner::printable(card.model) == card.model, "a card's model is not printable");
    }
    launcher::gpu_log_head(cards);
    require(std::ranges::count(launcher::gpu_log_rows(cards), '\n') == std::ssize(cards),
            "the GPU log has not one row for each card");
  }
  for (const auto& row : launcher::parse_nvidia_rows(input, 4))
    require(row.size() == 4, "a row of nvidia-smi has another number of cells");
  for (const launcher::MigInstance& instance : launcher::parse_mig_instances(input))
    require(instance.nominal_mib() >= 0, "an instance has negative memory");
  launcher::parse_mig_memory_mib(input, 1);
  launcher::parse_throttling(std::string(input), input, input);
}

// In an empty folder, and without slashes, so that no input can name a file of this machine.
const storage::ScratchFolder& empty_folder() {
  static const storage::ScratchFolder folder;
  return folder;
}

std::string without_slashes(std::string_view input) {
  std::string text(input);
  std::erase_if(text, [](char letter) { return letter == '/' || letter == '\0'; });
  return text;
}

void take_apart(const std::vector<std::string>& words) {
  const launcher::Call call{words,
                            {{"HOME", empty_folder().path()}, {"PATH", empty_folder().path()}},
                            empty_folder().path()};
  allowing<tuner::InputError>([&] {
    allowing<launcher::UsageError>([&] {
      const tuner::JobCommand job = tuner::take_apart(tuner::unwrapped(call));
      require(job.script_args.size() < words.size() &&
                  std::equal(job.script_args.rbegin(), job.script_args.rend(), words.rbegin()),
              "the script's arguments are not the end of the command");
    });
  });
}

// A word on each line.
void command_line(std::string_view input) {
  const std::vector<std::string> words = launcher::split(without_slashes(input), '\n');
  if (!words.empty()) take_apart(words);
}

void launcher_file(std::string_view input) {
  const std::string path = empty_folder().path() / "launcher.yaml";
  tuner::write_file_atomically(path, without_slashes(input));
  take_apart({"accelerate", "launch", "--config_file", path, "train.py"});
  take_apart({"deepspeed", "--hostfile", path, "train.py"});
}

void shell_script(std::string_view input) {
  const auto line = launcher::find_starter_line(input);
  require(!line || (line->number >= 1 && line->number <= std::ranges::count(input, '\n') + 1),
          "a launcher was found on a line that the script does not have");
}

constexpr Target kTargets[] = {{"log", log},
                               {"pattern", pattern},
                               {"csv", csv},
                               {"document", document},
                               {"node_list", node_list},
                               {"message", message},
                               {"device_tool", device_tool},
                               {"command_line", command_line},
                               {"launcher_file", launcher_file},
                               {"shell_script", shell_script}};

}  // namespace

std::span<const Target> targets() { return kTargets; }

}  // namespace partune::fuzz
