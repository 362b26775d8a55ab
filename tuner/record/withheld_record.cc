#include "tuner/record/withheld_record.h"

#include <fmt/core.h>
#include <sodium.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tuner/record/provenance.h"
#include "tuner/text/document.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

// Keys of storage::Run::settings. A name or a position follows those that end in a space.
constexpr const char* kSaltSetting = "salt";
constexpr std::string_view kWithheldSetting = "withheld ";  // its source and its digest
constexpr const char* kDefiningDigestSetting = "defining_digest ";
constexpr std::string_view kTypedWordSetting = "typed_word ";
constexpr std::string_view kTypedVariableSetting = "typed_variable ";
constexpr const char* kTypedFolderSetting = "typed_folder";
constexpr std::string_view kOwnArgumentSetting = "own_argument ";
constexpr const char* kVariedSetting = "varied_names";
constexpr const char* kNamedJobSetting = "typed_job";

// In the order of ValueSource.
constexpr std::string_view kSourceNames[] = {"inherited", "read", "given", "script"};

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

  const std::string salt = run.settings[kSaltSetting] = new_salt();
  for (const auto& [name, each] : withheld.values()) {
    run.settings[std::string(kWithheldSetting) + name] = fmt::format(
        "{} {}", kSourceNames[static_cast<int>(each.source)], salted_digest(salt, each.value));
  }
  for (const auto& [name, value] : true_defining) {
    if (run.defining[name] != value)
      run.settings[kDefiningDigestSetting + name] = salted_digest(salt, value);
  }

  const launcher::Call& typed = origin.typed;
  const auto is_the_scripts = [](const auto& each) {
    return each.second.source == ValueSource::kScript;
  };
  if (std::ranges::none_of(withheld.values(), is_the_scripts) &&
      !run.settings.contains(kEarlyFilesSetting))
    return;
  for (std::size_t at = 0; at < typed.words.size(); ++at)
    run.settings[fmt::format("{}{:06}", kTypedWordSetting, at)] = mask.hide(typed.words[at]);
  for (const auto& [name, value] : typed.environment) {
    if (launcher::lookup(origin.inherited, name) != value)
      run.settings[std::string(kTypedVariableSetting) + name] = withheld.stored_value(name, value);
  }
  run.settings[kTypedFolderSetting] = typed.folder;
  run.settings[kNamedJobSetting] = origin.hints.named_job;
  run.settings[kVariedSetting] = join(origin.hints.varied);
  for (std::size_t at = 0; const std::string& word : origin.job.script_args)
    run.settings[fmt::format("{}{:06}", kOwnArgumentSetting, at++)] = mask.hide(word);
}

WithheldRecord::WithheldRecord(const storage::Run& run)
    : salt_(launcher::lookup(run.settings, kSaltSetting).value_or("")),
      typed_{.folder = launcher::lookup(run.settings, kTypedFolderSetting).value_or("")},
      hints_{launcher::lookup(run.settings, kNamedJobSetting).value_or(""),
             launcher::split(launcher::lookup(run.settings, kVariedSetting).value_or(""))} {
  for (const auto& [key, value] : run.settings) {
    if (key.starts_with(kTypedWordSetting)) typed_.words.push_back(value);
    if (key.starts_with(kOwnArgumentSetting)) own_args_.push_back(value);
    if (key.starts_with(kTypedVariableSetting))
      typed_.environment[key.substr(kTypedVariableSetting.size())] = value;
    if (!key.starts_with(kWithheldSetting)) continue;
    const std::string name = key.substr(kWithheldSetting.size());
    const std::size_t space = value.find(' ');
    const auto* source = std::ranges::find(kSourceNames, value.substr(0, space));
    sources_[name] = source == std::end(kSourceNames)
                         ? ValueSource::kGiven
                         : static_cast<ValueSource>(source - kSourceNames);
    digests_[name] = value.substr(space + 1);
  }
  // An older partune only named those that it left out.
  const std::string note = launcher::lookup(run.notes, "secrets").value_or("");
  for (const std::string& name : launcher::split(note.substr(0, note.find(" may be secret"))))
    sources_.emplace(name, ValueSource::kRead);
}

bool WithheldRecord::matches(const std::string& name, const std::string& value) const {
  return !digests_.contains(name) || digests_.at(name) == salted_digest(salt_, value);
}

bool WithheldRecord::was_empty(const std::string& name) const {
  return digests_.contains(name) && matches(name, "");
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
  const std::string salt = launcher::lookup(earlier.settings, kSaltSetting).value_or("");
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
    const auto digest = launcher::lookup(earlier.settings, kDefiningDigestSetting + name);
    if (digest ? *digest == salted_digest(salt, today) : fact == today) {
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
