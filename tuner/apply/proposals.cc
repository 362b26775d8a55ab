#include "tuner/apply/proposals.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "tuner/invocation/names.h"
#include "tuner/text/display.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Kind = JobSetting::Kind;
constexpr std::size_t kNowhere = std::string::npos;

// The lines of a script, by an offset within them.
class ShellText {
 public:
  explicit ShellText(std::string_view text) : text_(text) {}

  std::size_t line_start(std::size_t at) const {
    return at == 0 ? 0 : text_.rfind('\n', at - 1) + 1;
  }
  std::size_t line_end(std::size_t at) const {
    return std::min(text_.find_first_of("\r\n", at), text_.size());
  }
  std::string before(std::size_t at) const { return part(line_start(at), at); }
  std::string after(std::size_t at) const { return part(at, line_end(at)); }
  std::string part(std::size_t at, std::size_t end) const {
    return std::string(text_.substr(at, end - at));
  }
  char letter(std::size_t at) const { return at < text_.size() ? text_[at] : '\n'; }
  std::string line_break() const { return text_.find("\r\n") == kNowhere ? "\n" : "\r\n"; }

  bool is_continued(std::size_t at) const { return after(at).ends_with('\\'); }
  bool continues(std::size_t at) const {
    return line_start(at) > 0 && is_continued(line_start(line_start(at) - 1));
  }
  std::size_t command_start(std::size_t at) const {
    for (at = line_start(at); at > 0; at = line_start(at - 1)) {
      if (!RE2::PartialMatch(part(line_start(at - 1), at), R"((\\|&&|\|)\s*$)")) break;
    }
    return at;
  }

  // Outside comments, and not as a part of a longer name or number.
  std::vector<std::size_t> places_of(const std::string& word, std::size_t at = 0,
                                     std::size_t end = kNowhere) const {
    const auto is_inner = [](unsigned char each) {
      return std::isalnum(each) || each == '_' || each == '.' || each == '-' || each == '$';
    };
    std::vector<std::size_t> places;
    for (; !word.empty() && (at = text_.substr(0, end).find(word, at)) != kNowhere; ++at) {
      const std::string start = " " + before(at);
      if ((!is_inner(start.back()) || start.ends_with(":-")) &&
          !is_inner(letter(at + word.size())) && start.find(" #") == kNowhere &&
          start.find("\t#") == kNowhere)
        places.push_back(at);
    }
    return places;
  }

  // A word in quotes, or one without. Either may hold substitutions.
  std::size_t value_end(std::size_t start, std::string_view stops) const {
    const char quote = letter(start) == '"' || letter(start) == '\'' ? letter(start) : '\0';
    const std::size_t end = line_end(start);
    int depth = 0;
    for (std::size_t at = quote ? start + 1 : start; at < end; ++at) {
      const char each = text_[at];
      if ((each == '(' || each == '{') && (depth > 0 || letter(at - 1) == '$')) {
        ++depth;
      } else if (depth > 0) {
        if (each == ')' || each == '}') --depth;
      } else if (quote ? each == quote : stops.find(each) != kNowhere) {
        return quote ? at + 1 : at;
      }
    }
    return end;
  }

 private:
  std::string_view text_;
};

// A setting's name in a source, and the value that follows it.
struct Mention {
  std::size_t source = 0;
  ShellText script;
  std::size_t at = 0;
  std::size_t name_end = 0;
  std::size_t value_at = 0;
  std::size_t end = 0;

  std::string value() const { return script.part(value_at, end); }
  bool is_computed() const { return RE2::PartialMatch(value(), R"(\$\(\(|`|\$\([^)]* )"); }
};

class Proposer {
 public:
  Proposer(std::span<const ShellSource> sources, const JobSettings& today)
      : sources_(sources), today_(today) {}

  std::vector<Splice> take() { return std::move(splices_); }

  void new_value(const JobSetting& old, const JobSetting& wanted) {
    for (const Mention& each : with_variables(mentions_of(old))) {
      if (!each.is_computed()) replace_within(each, old.text, wanted.text);
    }
    // An argument of the script, or a word of the job that has no name.
    for (std::size_t index = 0; index < (old.kind == Kind::kWord ? sources_.size() : 1); ++index) {
      const std::string& text = sources_[index].text;
      replace_within({.source = index, .script = ShellText(text), .end = text.size()}, old.text,
                     wanted.text);
    }
  }

  // As in `if $RECOMPUTE; then ARGS+=" --recompute"; fi`.
  void flip_condition(const JobSetting& setting) {
    for (const Mention& each : mentions_of(setting)) {
      std::string condition = each.script.before(each.at);
      const std::size_t start = each.script.line_start(each.at);
      if (!is_condition(condition) && start > 0) condition = each.script.before(start - 1);
      if (!is_condition(condition)) continue;
      for (const Mention& variable : variables_in(condition)) {
        std::string word;
        if (!RE2::PartialMatch(variable.value(), R"((\w+)\W*$)", &word) || !to_bool(word)) continue;
        replace_within(variable, word, to_word_like(word, Node::from_value(to_bool(word) != true)));
      }
    }
  }

  void fix_in_place(const JobSetting& old, const JobSetting& wanted) {
    const std::vector<Mention> direct = mentions_of(old);
    const std::vector<Mention> all = with_variables(direct);
    if (std::ranges::any_of(all, [&](const Mention& each) { return is_loop_variable(each); }))
      return;
    for (std::size_t index = all.size(); index-- > 0;) {
      const Mention& each = all[index];
      const bool is_direct = index < direct.size();
      if (!is_direct && each.value().find_first_of("$`") == kNowhere) continue;
      add({each.source, each.value_at, each.end,
           is_direct && wanted.kind == Kind::kKey ? wanted.exact : shell_quote(wanted.text)});
    }
  }

  void give_value(const JobSetting& wanted) {
    for (const Mention& each : mentions_of(wanted))
      add({each.source, each.at, each.name_end, shell_join(wanted.words)});
  }

  void remove(const JobSetting& old) {
    for (const Mention& each : mentions_of(old)) {
      const ShellText& script = each.script;
      std::size_t at = each.at;
      std::size_t end = end_of(each, old);
      if (old.kind == Kind::kKey) {
        at = key_start(each);
        // JSON must not be left with a comma at its end.
        const std::size_t last = script.part(0, at).find_last_not_of(" \t\r\n");
        if (script.letter(end) == ',') {
          ++end;
        } else if (script.letter(last) == ',') {
          at = last;
        }
      }
      if (old.words.front() == "-o" && script.before(at).ends_with("-o ")) at -= 3;
      cut(each, at, end);
      if (script.letter(at - 1) == '"' && script.letter(end) == '"') cut(each, at - 1, end + 1);
    }
  }

  void add_to_line(const JobSetting& wanted) {
    std::vector<std::pair<Mention, std::size_t>> anchors;  // and where each ends
    for (const std::string& id : wanted.neighbours) {
      if (!today_.contains(id)) continue;
      for (const Mention& each : mentions_of(today_.at(id)))
        anchors.emplace_back(each, end_of(each, today_.at(id)));
    }
    // Elsewhere it might depend on a condition that it has nothing to do with.
    const std::vector<Mention> scripts = mentions_of(today_.at(kScriptId));
    std::ranges::stable_partition(anchors, [&](const auto& anchor) {
      const Mention& each = anchor.first;
      return each.source > 0 && !is_condition(each.script.before(each.at)) &&
             std::ranges::any_of(scripts, [&](const Mention& script) {
               return script.source == each.source &&
                      script.script.command_start(script.at) == each.script.command_start(each.at);
             });
    });
    for (const auto& [each, end] : anchors) {
      if (each.script.letter(end) == '"') insert_after(each, end + 1, shell_join(wanted.words));
      insert_after(each, end, shell_join(wanted.words));
    }
  }

  void add_key(const JobSetting& wanted) {
    for (const std::string& id : wanted.neighbours) {
      if (!today_.contains(id)) continue;
      for (const Mention& each : mentions_of(today_.at(id))) {
        const std::size_t at = key_start(each);
        const std::string quote = each.script.part(at, each.at);
        const std::string indent = each.script.before(at);
        const bool starts_line = trim(indent).empty();
        const bool is_toml = each.script.part(each.name_end, each.value_at).find('=') != kNowhere;
        add({each.source, at, at,
             fmt::format("{0}{1}{0}{2}{3}{4}{5}", quote, wanted.name, is_toml ? " = " : ": ",
                         wanted.words.front(), quote.empty() && starts_line ? "" : ",",
                         starts_line ? each.script.line_break() + indent : " ")});
      }
    }
  }

  void add_export(const JobSetting& wanted) {
    for (const Mention& each : mentions_of(today_.at(kScriptId))) {
      if (each.source == 0) continue;
      const std::size_t at = each.script.command_start(each.at);
      const std::string line = each.script.after(at);
      add({each.source, at, at,
           fmt::format("{}export {}={}{}", line.substr(0, line.find_first_not_of(" \t")),
                       wanted.name, shell_quote(wanted.text), each.script.line_break())});
    }
  }

  void add_to_typed_line(const JobSetting& wanted) {
    const std::size_t end = sources_.front().text.size();
    if (wanted.kind == Kind::kVariable) {
      add({0, 0, 0, fmt::format("{}={} ", wanted.name, shell_quote(wanted.text))});
    } else if (wanted.kind != Kind::kKey) {
      add({0, end, end, " " + shell_join(wanted.words)});
    }
  }

 private:
  static bool is_condition(const std::string& text) {
    return RE2::PartialMatch(text, R"((^|\s)(if|elif|test)\s|\[\[? |\$\w+\W*(&&|\|\|))");
  }
  static std::size_t key_start(const Mention& key) {
    const std::string start = key.script.before(key.at);
    if (start.ends_with("\\\"")) return key.at - 2;
    return start.ends_with('"') || start.ends_with('\'') ? key.at - 1 : key.at;
  }
  static std::size_t end_of(const Mention& each, const JobSetting& setting) {
    return setting.kind == Kind::kWord || setting.words == Words{setting.name} ? each.name_end
                                                                               : each.end;
  }

  void add(Splice splice) {
    if (std::ranges::count(splices_, splice) == 0) splices_.push_back(std::move(splice));
  }

  std::vector<Mention> mentions_of(const JobSetting& setting) const {
    static const RE2 after_key(R"(\\?["']?[ \t]*[:=][ \t]*)");
    static const RE2 after_variable(R"(=|:[-=]|[ \t]*[:?]?=[ \t]*)");
    static const RE2 after_word(R"(=|["']?(?:[ \t]|\\\r?\n)+|)");
    std::vector<Mention> mentions;
    for (std::size_t index = 0; index < sources_.size(); ++index) {
      const ShellText script(sources_[index].text);
      // A tool may turn the keys of its file into flags.
      const bool is_key =
          setting.kind == Kind::kKey ||
          (setting.kind == Kind::kFlag && has_document_extension(sources_[index].path));
      const std::string name = is_key ? without_dashes(setting.name) : setting.name;
      for (const std::size_t at : script.places_of(name)) {
        re2::StringPiece rest(std::string_view(sources_[index].text).substr(at + name.size()));
        if (!RE2::Consume(&rest, is_key                            ? after_key
                                 : setting.kind == Kind::kVariable ? after_variable
                                                                   : after_word))
          continue;
        const std::size_t value_at = sources_[index].text.size() - rest.size();
        mentions.push_back({index, script, at, at + name.size(), value_at,
                            script.value_end(value_at, is_key ? " \t,}'" : " \t;&|<>)}\\\"'")});
      }
    }
    return mentions;
  }

  // The assignments of the variables that the text uses.
  std::vector<Mention> variables_in(const std::string& text) const {
    static const RE2 use(R"(\$[({]?([A-Za-z_]\w*))");
    std::vector<Mention> found;
    re2::StringPiece rest(text);
    for (std::string name; RE2::FindAndConsume(&rest, use, &name);) {
      std::ranges::move(mentions_of({.kind = Kind::kVariable, .name = name}),
                        std::back_inserter(found));
    }
    return found;
  }

  // A sum is not followed: in $((GLOBAL / MICRO)), a new GLOBAL could give the right number.
  std::vector<Mention> with_variables(std::vector<Mention> mentions) const {
    for (std::size_t index = 0; index < mentions.size(); ++index) {
      if (mentions[index].is_computed()) continue;
      for (const Mention& found : variables_in(mentions[index].value())) {
        const auto is_it = [&](const Mention& each) {
          return each.source == found.source && each.at == found.at;
        };
        if (std::ranges::none_of(mentions, is_it)) mentions.push_back(found);
      }
    }
    return mentions;
  }

  // A run sees only the first turn of a loop, and a fixed value would change the others too.
  bool is_loop_variable(const Mention& each) const {
    std::string name;
    return RE2::PartialMatch(each.value(), R"(\$\{?(\w+))", &name) &&
           !each.script.places_of("for " + name + " in").empty();
  }

  void replace_within(const Mention& each, const std::string& old, const std::string& text) {
    for (const std::size_t at : each.script.places_of(old, each.value_at, each.end)) {
      add({each.source, at, at + old.size(), text});
      add({each.source, at, at + old.size(), shell_quote(text)});
    }
  }

  // With its line, if it has that to itself, and otherwise with the space beside it.
  void cut(const Mention& each, std::size_t at, std::size_t end) {
    const ShellText& script = each.script;
    const std::string start = script.before(at);
    const std::string rest = script.after(end);
    const bool starts_line = trim(start).empty();
    if (starts_line && RE2::FullMatch(rest, R"(\s*(\\|#.*)?)") &&
        (script.is_continued(end) || !script.continues(at))) {
      const std::size_t size = sources_[each.source].text.size();
      at = script.line_start(at);
      end = std::min(script.line_end(end) + script.line_break().size(), size);
    } else if (starts_line && script.continues(at)) {
      at = script.part(0, at).find_last_not_of(" \t\r\n\\") + 1;
    } else if (!starts_line && start.ends_with(' ')) {
      --at;
    } else if (rest.starts_with(' ')) {
      ++end;
    }
    add({each.source, at, end, ""});
  }

  // On a line of its own if its neighbour has one.
  void insert_after(const Mention& each, std::size_t at, const std::string& words) {
    const ShellText& script = each.script;
    std::string indent;
    std::string separator = " ";
    if (RE2::FullMatch(script.before(each.at), R"re(([ \t]+)"?(?:-o )?)re", &indent)) {
      const bool has_backslash = script.is_continued(at) || script.continues(each.at);
      separator = (has_backslash ? " \\" : "") + script.line_break() + indent;
      if (!has_backslash && trim(script.after(at)).starts_with('#')) at = script.line_end(at);
    }
    add({each.source, at, at, separator + words});
  }

  std::span<const ShellSource> sources_;
  const JobSettings& today_;
  std::vector<Splice> splices_;
};

}  // namespace

std::vector<Splice> propose_splices(std::span<const ShellSource> sources, const std::string& id,
                                    const JobSettings& today, const JobSettings& wanted,
                                    Intrusion intrusion) {
  Proposer proposer(sources, today);
  const JobSetting& setting = (wanted.contains(id) ? wanted : today).at(id);
  const bool is_changed = today.contains(id) && wanted.contains(id);
  const bool is_on_line = setting.kind == Kind::kFlag || setting.kind == Kind::kOverride;
  // `--amp` becomes `--amp False`.
  const bool gains_value = is_changed && today.at(id).words == Words{setting.name} && is_on_line;
  if (intrusion == Intrusion::kNewValue) {
    is_changed ? proposer.new_value(today.at(id), setting) : proposer.flip_condition(setting);
  } else if (intrusion == Intrusion::kFixedInPlace) {
    if (is_changed && !gains_value) proposer.fix_in_place(today.at(id), setting);
    if (!wanted.contains(id)) return {};
    if (setting.kind == Kind::kVariable) proposer.add_export(setting);
    proposer.add_to_typed_line(setting);
  } else if (gains_value) {
    proposer.give_value(setting);
  } else if (!is_changed && (is_on_line || setting.kind == Kind::kKey)) {
    !wanted.contains(id) ? proposer.remove(setting)
    : is_on_line         ? proposer.add_to_line(setting)
                         : proposer.add_key(setting);
  }
  return proposer.take();
}

}  // namespace partune::tuner
