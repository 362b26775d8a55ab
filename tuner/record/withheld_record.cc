#include "tuner/record/withheld_record.h"

#include <fmt/core.h>
#include <sodium.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tuner/text/document.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

template <std::size_t Size>
std::string in_hexadecimal(const std::array<unsigned char, Size>& bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

void start_sodium() {
  if (sodium_init() < 0) throw std::runtime_error("libsodium cannot start");
}

std::string new_salt() {
  start_sodium();
  std::array<unsigned char, 16> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  return in_hexadecimal(bytes);
}

// BLAKE2b-256.
std::string salted_digest(const std::string& salt, const std::string& value) {
  start_sodium();
  const std::string text = salt + value;
  const std::vector<unsigned char> input(text.begin(), text.end());
  std::array<unsigned char, crypto_generichash_BYTES> digest{};
  crypto_generichash(digest.data(), digest.size(), input.data(), input.size(), nullptr, 0);
  return in_hexadecimal(digest);
}

// Text by text, so that it stays JSON. Returns whether anything changed.
bool hide_in_node(Node& node, const Mask& mask) {
  bool changed = false;
  for (Node& child : node.children) changed |= hide_in_node(child, mask);
  if (!node.is_text()) return changed;
  const std::string before = std::exchange(node.text, with_names(mask.hide(node.text)));
  return node.text != before;
}

}  // namespace

void record_withheld(const Withheld& withheld, const JobOrigin& origin,
                     const storage::Facts& true_defining, storage::Run& run) {
  const Mask& mask = withheld.mask();
  Node spec = parse_document(run.spec_json, Syntax::kJson, run.tuner_file).root;
  if (hide_in_node(spec, mask)) run.spec_json = to_compact_json(spec);
  for (storage::Facts* files : {&run.argument_files, &run.settings_files}) {
    for (auto& [path, content] : *files) content = mask.hide(content);
  }

  storage::Digests& digests = run.settings.digests;
  digests.salt = new_salt();
  for (const auto& [name, each] : withheld.values())
    digests.values[name] = {each.source, salted_digest(digests.salt, each.value)};
  for (const auto& [name, value] : true_defining) {
    if (run.defining[name] != value) digests.defining[name] = salted_digest(digests.salt, value);
  }

  const launcher::Call& typed = origin.typed;
  const auto is_the_scripts = [](const auto& each) {
    return each.second.source == ValueSource::kScript;
  };
  if (!origin.job.was_spotted && std::ranges::none_of(withheld.values(), is_the_scripts)) return;
  storage::TypedCommand& recorded = run.settings.typed;
  recorded = {
      .folder = typed.folder, .named_job = origin.hints.named_job, .varied = origin.hints.varied};
  for (const std::string& word : typed.words) recorded.words.push_back(mask.hide(word));
  for (const auto& [name, value] : typed.environment) {
    if (launcher::lookup(origin.inherited, name) != value)
      recorded.variables[name] = withheld.stored_value(name, value);
  }
  for (const std::string& word : origin.job.script_args)
    recorded.job_args.push_back(mask.hide(word));
}

WithheldRecord::WithheldRecord(const storage::Run& run)
    : digests_(run.settings.digests),
      typed_{.words = run.settings.typed.words,
             .environment = run.settings.typed.variables,
             .folder = run.settings.typed.folder},
      hints_{run.settings.typed.named_job, run.settings.typed.varied},
      own_args_(run.settings.typed.job_args) {
  for (const auto& [name, value] : digests_.values) sources_[name] = value.source;
  // An older partune only named those that it left out.
  const std::string note = launcher::lookup(run.notes, "secrets").value_or("");
  for (const std::string& name : launcher::split(note.substr(0, note.find(" may be secret"))))
    sources_.emplace(name, ValueSource::kRead);
}

bool WithheldRecord::matches(const std::string& name, const std::string& value) const {
  return !digests_.values.contains(name) ||
         digests_.values.at(name).digest == salted_digest(digests_.salt, value);
}

bool WithheldRecord::was_empty(const std::string& name) const {
  return digests_.values.contains(name) && matches(name, "");
}

std::string WithheldRecord::variable_of(const std::string& reference) const {
  return sources_.contains(reference) ? reference : spelt_variable(reference);
}

std::vector<std::string> WithheldRecord::changes(const Withheld& now) const {
  std::vector<std::string> lines;
  for (const auto& [name, source] : sources_) {
    const auto found = now.values().find(name);
    if (found != now.values().end()) {
      if (!matches(name, found->second.value)) lines.push_back(name + " has another value");
    } else if (source == ValueSource::kRead || source == ValueSource::kInherited) {
      lines.push_back(name + " is no longer set");
    }
  }
  return lines;
}

storage::Run comparable(storage::Run earlier, const storage::Run& run, const Withheld& withheld,
                        const storage::Facts& true_defining) {
  const storage::Digests& digests = earlier.settings.digests;
  std::vector<std::string> changed;
  const WithheldRecord record(earlier);
  for (const auto& [name, each] : withheld.values()) {
    if (record.sources().contains(name) && !record.matches(name, each.value))
      changed.push_back(name);
    // An older partune stored it.
    if (launcher::lookup(earlier.environment, name) == each.value) earlier.environment.erase(name);
  }
  for (auto& [name, fact] : earlier.defining) {
    if (!true_defining.contains(name)) continue;
    const std::string& today = true_defining.at(name);
    const auto digest = launcher::lookup(digests.defining, name);
    if (digest ? *digest == salted_digest(digests.salt, today) : fact == today) {
      fact = run.defining.at(name);
      continue;
    }
    fact = with_names(withheld.mask().hide(fact));
    if (fact != run.defining.at(name)) continue;
    std::vector<std::string> named = changed;
    std::erase_if(named, [&](const auto& each) { return fact.find(each) == std::string::npos; });
    fact =
        fmt::format("the same with another value of {}",
                    changed.empty() ? "a variable" : join(named.empty() ? changed : named, ", "));
  }
  return earlier;
}

}  // namespace partune::tuner
