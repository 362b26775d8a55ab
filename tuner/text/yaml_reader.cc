#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "tuner/text/document_builder.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Kind = Node::Kind;

constexpr std::string_view kBlanks = " \t\n";

// yaml-cpp tells only where a node starts, so this finds the rest of its span.
class SpanFinder {
 public:
  explicit SpanFinder(std::string_view text) : text_(text) {}

  std::uint32_t latest_end() const { return end_; }

  // Past its anchor and its tag.
  std::uint32_t start_of(const YAML::Mark& mark) const {
    std::size_t at = within(mark.pos);
    while (letter(at) == '&' || letter(at) == '!')
      at = within(text_.find_first_not_of(kBlanks, text_.find_first_of(kBlanks, at)));
    return at;
  }

  TextSpan of_scalar(const YAML::Mark& mark, std::string_view value) {
    const std::uint32_t start = start_of(mark);
    const char first = letter(start);
    std::size_t at = start;
    if (first == '"' || first == '\'') {
      const auto is_escape = [&] {
        return first == '"' ? letter(at) == '\\' : letter(at) == first && letter(at + 1) == first;
      };
      for (++at; at < text_.size() && (letter(at) != first || is_escape());)
        at += is_escape() ? 2 : 1;
      return up_to(start, at + 1);
    }
    // The other styles have no escapes, and only fold their blanks.
    if (first == '|' || first == '>') at = within(text_.find('\n', at));
    for (const char each : value) {
      if (kBlanks.find(each) == std::string_view::npos) at = within(text_.find(each, at)) + 1;
    }
    return up_to(start, at);
  }

  TextSpan of_word(const YAML::Mark& mark) {
    const std::uint32_t start = start_of(mark);
    return up_to(start, text_.find_first_of(" \t\n,]}", start));
  }

  // The mark of an empty value is that of whatever follows it.
  TextSpan of_null(const YAML::Mark& mark) {
    const std::uint32_t before = end_;
    const TextSpan word = of_word(mark);
    if (launcher::is_listed(text_.substr(word.value_at, word.end - word.value_at),
                            "~,null,Null,NULL"))
      return word;
    const std::size_t after_colon = within(text_.find_first_of(":-", before)) + 1;
    return up_to(within(after_colon), after_colon);
  }

  void enter_brackets(std::uint32_t start) { up_to(start, start + 1); }

  void leave_brackets() {
    std::size_t at = text_.find_first_of("]}#", end_);
    while (letter(at) == '#') at = text_.find_first_of("]}#", text_.find('\n', at));
    up_to(0, within(at) + 1);
  }

 private:
  std::size_t within(std::size_t at) const { return std::min(at, text_.size()); }
  char letter(std::size_t at) const { return at < text_.size() ? text_[at] : '\0'; }

  TextSpan up_to(std::uint32_t start, std::size_t end) {
    end_ = within(end);
    return {.value_at = start, .end = end_};
  }

  std::string_view text_;
  std::uint32_t end_ = 0;
};

void forget_spans(Node& node) {
  node.span = {};
  for (Node& child : node.children) forget_spans(child);
}

// Events rather than yaml-cpp's tree, so that aliases are counted as they expand.
class YamlEvents : public YAML::EventHandler {
 public:
  YamlEvents(std::string_view text, DocumentBuilder& builder) : spans_(text), builder_(builder) {}

  void OnDocumentStart(const YAML::Mark& mark) override { start_line_ = mark.line + 1; }
  void OnDocumentEnd() override { ended_ = true; }

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    // A last "---" is harmless.
    if (!ended_) add({.line = mark.line + 1, .span = spans_.of_null(mark)}, anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end())
      builder_.fail(mark.line + 1, "this alias lies inside its own anchor");
    Node copy = found->second;
    copy.line = mark.line + 1;
    copy.span = spans_.of_word(mark);
    builder_.add(std::move(copy));
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    Node node = start(Kind::kText, mark, tag);
    node.text = text;
    node.span = spans_.of_scalar(mark, text);
    node.plain = tag == "?";
    if (node.plain && is_json_number(text)) node.kind = Kind::kNumber;
    for (const char* flag : {"true", "True", "TRUE", "false", "False", "FALSE"}) {
      if (!node.plain || text != flag) continue;
      node.kind = Kind::kBool;
      node.text = to_lower(text);
    }
    add(std::move(node), anchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value style) override {
    open(start(Kind::kList, mark, tag), anchor, style);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value style) override {
    open(start(Kind::kObject, mark, tag), anchor, style);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  // yaml-cpp gives the tag "?" to what is plain and "!" to what is quoted.
  Node start(Kind kind, const YAML::Mark& mark, const std::string& tag) const {
    if (ended_) builder_.fail(start_line_, "a second YAML document starts here; keep only one");
    return {.kind = kind,
            .tag = tag == "?" || tag == "!" ? "" : tag,
            .line = mark.line + 1,
            .span = {.value_at = spans_.start_of(mark)}};
  }

  void add(Node node, YAML::anchor_t anchor) {
    remember(node, anchor);
    builder_.add(std::move(node));
  }

  void open(Node container, YAML::anchor_t anchor, YAML::EmitterStyle::value style) {
    open_.push_back({anchor, style == YAML::EmitterStyle::Flow});
    if (open_.back().has_brackets) spans_.enter_brackets(container.span.value_at);
    builder_.open(std::move(container));
  }

  void close() {
    if (open_.back().has_brackets) spans_.leave_brackets();
    remember(builder_.close(spans_.latest_end()), open_.back().anchor);
    open_.pop_back();
  }

  void remember(const Node& node, YAML::anchor_t anchor) {
    if (anchor == YAML::NullAnchor) return;
    builder_.charge(node, node.line);
    forget_spans(anchors_[anchor] = node);
  }

  struct Container {
    YAML::anchor_t anchor;
    bool has_brackets;
  };

  SpanFinder spans_;
  DocumentBuilder& builder_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::vector<Container> open_;
  int start_line_ = 1;
  bool ended_ = false;
};

// yaml-cpp buffers all of a bracketed list before it reports any of it, at some hundred bytes a
// token, so the builder's count would come too late.
void refuse_token_flood(std::string_view text, const DocumentBuilder& builder) {
  const auto tokens = std::ranges::count_if(text, [](char letter) {
    return std::string_view("[]{},").find(letter) != std::string_view::npos;
  });
  if (static_cast<std::size_t>(tokens) > kMostDocumentValues) {
    builder.fail(1, "the file exceeds the limit of " + std::to_string(kMostDocumentValues) +
                        " brackets and commas");
  }
}

std::string likely_cause(std::string_view text) {
  constexpr std::pair<std::string_view, const char*> kCauses[] = {
      {"\n\t", "; indent with spaces, not tabs"},
      {"\u00a0", "; replace the no-break spaces with plain ones"},
      {"```", "; remove the lines with ```"}};
  for (const auto& [sign, advice] : kCauses) {
    if (text.find(sign) != std::string_view::npos) return advice;
  }
  return "";
}

}  // namespace

void read_yaml(std::string_view text, DocumentBuilder& builder) {
  refuse_token_flood(text, builder);
  std::istringstream stream{std::string(text)};
  YamlEvents events(text, builder);
  try {
    YAML::Parser parser(stream);
    if (!parser.HandleNextDocument(events)) builder.fail(1, "the file is empty");
    parser.HandleNextDocument(events);
  } catch (const YAML::Exception& error) {
    builder.fail(error.mark.line + 1, "this is not valid YAML: " + error.msg + likely_cause(text));
  }
}

}  // namespace partune::tuner
