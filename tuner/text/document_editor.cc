// Changes a document's text only where its content changes.
#include <algorithm>
#include <unordered_map>

#include "tuner/text/document_writer.h"
#include "tuner/text/errors.h"
#include "tuner/text/spelling.h"

namespace partune::tuner {
namespace {

using Members = std::vector<const Node*>;

class Patcher {
 public:
  explicit Patcher(const Document& document) : text_(document.text), syntax_(document.syntax) {}

  // False if there is no room for the new value where the old one stands.
  bool patch(const Node& old, const Node& now, const std::string& path) {
    if (has_same_content(old, now)) return true;
    const std::size_t patch_count = patches_.size();
    if (old.kind == now.kind && old.tag == now.tag && !is_alias(old) &&
        (old.is_object() ? patch_members(old, now, path) : patch_items(old, now, path)))
      return true;
    patches_.resize(patch_count);
    if (old.span.end == 0 || path.empty()) return false;
    // YAML has a block on the lines after its key, and may have nothing at all.
    const bool follows_key =
        old.span.key_end > 0 && !is_alias(old) && !has_brackets(old) &&
        (!old.is_scalar() || old.span.value_at == old.span.end || old.tag != now.tag);
    const bool keeps_tag = !follows_key && old.tag == now.tag;
    Node value = now;
    if (keeps_tag) value.tag.clear();
    patches_.push_back({follows_key ? text_.find(':', old.span.key_end) + 1 : old.span.value_at,
                        old.span.end, (follows_key ? " " : "") + value_text(value, syntax_)});
    return true;
  }

  std::string patched_text() {
    std::ranges::stable_sort(patches_, {},
                             [](const Patch& each) { return std::pair(each.at, each.end); });
    std::string text;
    std::size_t copied = 0;
    for (const auto& [at, end, replacement] : patches_) {
      if (at > copied) text.append(text_, copied, at - copied);
      text += replacement;
      copied = std::max(copied, std::min(end, text_.size()));
    }
    return text.append(text_, copied);
  }

 private:
  struct Patch {
    std::size_t at = 0;
    std::size_t end = 0;
    std::string text;
  };

  bool is_alias(const Node& node) const {
    return node.span.end > 0 && text_[node.span.value_at] == '*';
  }
  bool has_brackets(const Node& node) const {
    return node.span.end > 0 && text_[node.span.value_at] == (node.is_list() ? '[' : '{');
  }
  std::size_t line_start(std::size_t at) const {
    return at == 0 ? 0 : text_.rfind('\n', at - 1) + 1;
  }
  std::size_t line_end(std::size_t at) const {
    return std::min(text_.find('\n', at), text_.size());
  }
  std::string before_key(const Node& member) const {
    const std::size_t start = line_start(member.span.key_at);
    return text_.substr(start, member.span.key_at - start);
  }
  void insert(std::size_t at, std::string text) { patches_.push_back({at, at, std::move(text)}); }

  bool patch_items(const Node& old, const Node& now, const std::string& path) {
    return old.is_list() &&
           std::ranges::equal(old.children, now.children, [&](const Node& item, const Node& other) {
             return patch(item, other, path + ".");
           });
  }

  bool patch_members(const Node& old, const Node& now, const std::string& path) {
    std::unordered_map<std::string_view, const Node*> wanted;
    for (const Node& member : now.children) wanted[member.key] = &member;
    Members kept;
    Members removed;
    for (const Node& member : old.children) {
      const auto found = wanted.find(member.key);
      const bool stays =
          found != wanted.end() && patch(member, *found->second, path + "." + member.key);
      if (member.span.key_end > 0) (stays ? kept : removed).push_back(&member);
      // One that a merge key brings in can be overruled, but not taken away.
      if (member.span.key_end == 0 && found == wanted.end()) return false;
      if (stays) wanted.erase(found);
    }
    Members added;
    for (const Node& member : now.children) {
      if (wanted.contains(member.key)) added.push_back(&member);
    }
    if (added.empty() && removed.empty()) return true;
    if (syntax_ == Syntax::kToml && !has_brackets(old)) {
      patch_section(old, removed, added, path);
      return true;
    }
    if (kept.empty() && (added.empty() || removed.empty() || has_brackets(old))) return false;
    const auto last_of = [](const Members& members) {
      return members.empty()
                 ? nullptr
                 : std::ranges::max(members, {}, [](auto* each) { return each->span.key_at; });
    };
    if (!has_brackets(old))
      return patch_block(*last_of(kept.empty() ? removed : kept), removed, added);
    patch_in_brackets(*last_of(kept), last_of(removed), removed, added);
    return true;
  }

  void remove_lines(const Node& node) {
    const std::size_t start =
        node.span.key_end > 0 && node.span.end > 0 ? node.span.key_at : node.span.value_at;
    if (node.span.end > 0 || text_[start] == '[')
      patches_.push_back(
          {line_start(start), line_end(std::max<std::size_t>(start, node.span.end)) + 1});
    if (node.span.end > 0) return;
    for (const Node& child : node.children) remove_lines(child);
  }

  void insert_lines(std::size_t after, const std::string& indent, const std::string& lines) {
    std::string text = line_end(after) == text_.size() ? "\n" : "";
    for (std::size_t at = 0, end = 0; at < lines.size(); at = end) {
      end = lines.find('\n', at) + 1;
      text += indent + lines.substr(at, end - at);
    }
    insert(std::min(line_end(after) + 1, text_.size()), text);
  }

  std::string lines_for(const Members& members) const {
    Node object = Node::object();
    for (const Node* member : members) object.children.push_back(*member);
    return members.empty() ? "" : write_document(object, syntax_);
  }

  bool patch_block(const Node& last, const Members& removed, const Members& added) {
    for (const Node* member : removed) {
      if (!trim(before_key(*member)).empty()) return false;  // it shares its line with a dash
      remove_lines(*member);
    }
    if (!added.empty())
      insert_lines(last.span.end, std::string(before_key(last).size(), ' '), lines_for(added));
    return true;
  }

  void patch_section(const Node& section, const Members& removed, const Members& added,
                     const std::string& path) {
    for (const Node* member : removed) remove_lines(*member);
    if (added.empty()) return;
    const auto last = std::ranges::find_if(section.children.rbegin(), section.children.rend(),
                                           [](const Node& each) { return each.span.end > 0; });
    if (last != section.children.rend()) {
      insert_lines(last->span.end, before_key(*last), lines_for(added));  // with any dotted start
    } else if (path.empty()) {
      insert(0, lines_for(added));
    } else if (section.children.empty()) {
      insert_lines(section.span.value_at, "", lines_for(added));
    } else {
      insert(text_.size(), "\n[" + path.substr(1) + "]\n" + lines_for(added));
    }
  }

  // The end of the comma that follows the member, or else of the member.
  std::size_t past_comma(const Node& member) const {
    const std::size_t next = text_.find_first_not_of(" \t\n", member.span.end);
    return next < text_.size() && text_[next] == ',' ? next + 1 : member.span.end;
  }

  // Where its line ends, if it has that line to itself but for a comment. Otherwise 0.
  std::size_t end_of_own_line(const Node& member) const {
    const std::size_t end = line_end(past_comma(member));
    const std::string_view rest =
        trim(std::string_view(text_).substr(0, end).substr(past_comma(member)));
    const bool is_idle = rest.empty() || rest.starts_with('#') || rest.starts_with("//");
    return is_idle && trim(before_key(member)).empty() ? end : 0;
  }

  void patch_in_brackets(const Node& last, const Node* last_removed, const Members& removed,
                         const Members& added) {
    for (const Node* member : removed) {
      const std::size_t end = end_of_own_line(*member);
      patches_.push_back(
          end > 0 ? Patch{line_start(member->span.key_at), end + 1}
                  : Patch{member->span.key_at, text_.find_first_not_of(' ', past_comma(*member))});
    }
    const auto has_comma = [&](const Node& member) {
      return past_comma(member) != member.span.end;
    };
    const bool was_last = last_removed == nullptr || last_removed->span.key_at < last.span.key_at;
    const bool ends_in_comma = has_comma(was_last ? last : *last_removed);
    if (added.empty()) {
      if (has_comma(last) && !ends_in_comma)
        patches_.push_back(
            {last.span.end, text_[past_comma(last)] == ' ' && end_of_own_line(last) == 0
                                ? past_comma(last) + 1
                                : past_comma(last)});
      return;
    }
    if (!has_comma(last)) insert(last.span.end, ",");
    const std::size_t end = end_of_own_line(last);
    std::string text;
    for (const Node* member : added) {
      text += (end > 0 ? "\n" + before_key(last) : " ") + member_text(*member, syntax_);
      if (member != added.back() || ends_in_comma) text += ",";
    }
    insert(end > 0 ? end : past_comma(last), text);
  }

  const std::string& text_;
  const Syntax syntax_;
  std::vector<Patch> patches_;
};

void drop_nulls(Node& node) {
  std::erase_if(node.children, [](const Node& child) { return child.is_null(); });
  for (Node& child : node.children) drop_nulls(child);
}

}  // namespace

// What is patched is read again, so a text that the patcher has misjudged loses its layout and
// never its content. A further pass gives the aliases of a changed anchor their old value back.
std::string rewritten(const Document& document, Node root) {
  constexpr int kMostPasses = 4;
  if (document.syntax == Syntax::kToml) drop_nulls(root);
  Document patched;
  const Document* latest = &document;
  try {
    for (int pass = 0; !has_same_content(latest->root, root); ++pass, latest = &patched) {
      Patcher patcher(*latest);
      if (pass == kMostPasses || !patcher.patch(latest->root, root, ""))
        return write_document(root, document.syntax);
      patched = parse_document(patcher.patched_text(), document.syntax, "");
    }
  } catch (const InputError&) {
    return write_document(root, document.syntax);
  }
  return latest->text;
}

}  // namespace partune::tuner
