#include "tuner/batch/job_options.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "tuner/run/slurm_job.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

// The batch sets these itself.
constexpr std::string_view kOwnLaunchFlags[] = {"auto_tuner_json", "sweep_dir", "nnodes", "rank",
                                                "fresh",           "dry_run"};
constexpr std::string_view kOwnSbatchOptions[] = {
    "nodes", "ntasks",    "ntasks-per-node", "job-name", "output",
    "error", "open-mode", "chdir",           "array",    "wrap",
    "wait",  "clusters",  "quiet",           "test-only"};

bool is_identifier(const std::string& name, unsigned char joiner) {
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name[0])) &&
         std::ranges::all_of(
             name, [&](unsigned char each) { return std::isalnum(each) || each == joiner; });
}

std::string flag_name(const Change& entry, char joiner) {
  std::string name = entry.key.substr(entry.key.starts_with("--") ? 2 : 0);
  std::ranges::replace(name, joiner == '-' ? '_' : '-', joiner);
  if (name.size() < 2 || !is_identifier(name, joiner))
    entry.value.fail("is not an option; use its long name");
  return name;
}

bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

std::vector<std::string> split_words(const Field& field) {
  const std::string text = field.text();
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  const auto word = [&]() -> std::string& {
    return std::exchange(in_word, true) ? words.back() : words.emplace_back();
  };
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const bool escapes = letter == '\\' && at + 1 < text.size() &&
                         (quote == 0 || (quote == '"' && is_among(text[at + 1], "\"\\$`\n")));
    if (escapes) {
      // YAML folds the line break after a backslash into a space.
      const char next = text[++at];
      if (next != '\n' && (next != ' ' || in_word)) word() += next;
    } else if (quote != 0 ? letter == quote : is_among(letter, "'\"")) {
      quote = quote != 0 ? '\0' : letter;
      word();
    } else if (is_among(letter, quote == 0 ? "|&;<>$`" : quote == '"' ? "$`" : "")) {
      field.fail(
          fmt::format("has a {}, but no shell reads it; write the value out, put it in single "
                      "quotes if it is meant as text, or use a script",
                      letter));
    } else if (quote == 0 && is_among(letter, " \t\r\n")) {
      in_word = false;
    } else {
      word() += letter;
    }
  }
  if (quote != 0) field.fail(fmt::format("has a {} that is never closed", quote));
  return words;
}

}  // namespace

void set_launch_flag(const Change& entry, const Fill& fill, BatchSweep& sweep) {
  const std::string name = flag_name(entry, '_');
  if (std::ranges::count(kOwnLaunchFlags, name) > 0)
    entry.value.fail(name == "nnodes" ? "is set by the batch; write \"nodes\" beside \"command\""
                                      : "is set by the batch; remove it");
  std::vector<std::string>& values = sweep.flags[name] = {};
  for (const std::string& text : entry.value.texts()) values.push_back(fill(text));
  if (name == "devices" && !values.empty()) values = {join(values)};
  if (values.empty()) sweep.flags.erase(name);
}

void set_tune_flag(const Change& entry, const Fill& fill, BatchSweep& sweep) {
  if (!entry.value.node().is_object()) return set_launch_flag(entry, fill, sweep);
  std::vector<std::string> values;  // {workers: [2, 4]} stands for workers=2,4
  for (const auto& [name, value] : changes_in(entry.value))
    values.push_back(fill(name + "=" + join(value.texts())));
  sweep.flags[flag_name(entry, '_')] = std::move(values);
}

void set_variable(const Change& entry, const Fill& fill, BatchSweep& sweep) {
  if (!is_identifier(entry.key, '_'))
    entry.value.fail("is not a variable's name; use letters, digits and _");
  if (entry.key == "PARTUNE_TOKEN")
    entry.value.fail("would be written into the scripts; remove it, as each job makes its own");
  sweep.env.erase(entry.key);
  if (entry.value) sweep.env[entry.key] = fill(entry.value.text());
}

void set_slurm_option(const Change& entry, const Fill& fill, BatchSweep& sweep) {
  const std::string name = flag_name(entry, '-');
  const Field& value = entry.value;
  if (name == "max-jobs") {
    if (!value.name().starts_with("slurm."))
      value.fail("is for the whole batch; move it to the top-level \"slurm\"");
    return;
  }
  if (name == "srun") {
    sweep.srun.clear();
    for (const std::string& word : read_words(value)) sweep.srun.push_back(fill(word));
    return;
  }
  if (std::ranges::count(kOwnSbatchOptions, name) > 0)
    value.fail(name == "nodes"
                   ? "is set by the batch; write \"nodes\" beside \"slurm\""
                   : "is set by partune, or conflicts with how it runs the batch; remove it");
  sweep.sbatch.erase(name);
  const std::string text = value ? std::string(trim(fill(join(value.texts())))) : "false";
  if (to_lower(text) == "false") return;
  if (text.empty() || printable(text) != text || text.find('\n') != std::string::npos)
    value.expected("one line of text");
  if (name == "time" && !parse_slurm_duration_s(text) && to_lower(text) != "unlimited")
    value.expected("minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS");
  sweep.sbatch[name] = {to_lower(text) == "true" ? "" : text};
}

std::string snake_case(std::string_view key) {
  std::string spelt;
  for (const unsigned char letter : key) {
    if (std::isupper(letter) && !spelt.empty() && std::islower(spelt.back() & 0xff)) spelt += '_';
    spelt += letter == '-' ? '_' : static_cast<char>(std::tolower(letter));
  }
  return spelt;
}

std::vector<std::string> read_words(const Field& field) {
  return field.node().is_text() ? split_words(field) : field.texts();
}

void visit_texts(Node& node, const std::function<void(std::string&)>& visit) {
  if (node.is_text()) visit(node.text);
  for (Node& child : node.children) visit_texts(child, visit);
}

std::string fill_placeholders(const std::string& text,
                              const std::function<std::string(const std::string&)>& value_of) {
  static const RE2 kNext(R"((?s)(.*?)\{\{([\w.-]+)\}\})", RE2::Latin1);
  re2::StringPiece rest(text);
  std::string filled;
  std::string before;
  std::string key;
  while (RE2::Consume(&rest, kNext, &before, &key)) filled += before + value_of(key);
  return filled.append(rest.data(), rest.size());
}

}  // namespace partune::tuner
