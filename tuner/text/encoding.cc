#include "tuner/text/encoding.h"

#include <fmt/core.h>
#include <utf8.h>

#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

using namespace std::string_view_literals;

void unify_line_ends(std::string& text) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_return = text[at] == '\r';
    if (is_return) {  // "\r\r\n" is what Windows makes of a "\r\n" written in text mode
      const std::size_t next = text.compare(at, 3, "\r\r\n") == 0 ? at + 2 : at + 1;
      if (next < text.size() && text[next] == '\n') at = next;
    }
    text[kept++] = is_return ? '\n' : text[at];
  }
  text.resize(kept);
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path, std::size_t most_mib) {
  std::string text = read_file(path, most_mib);
  if (text.starts_with("PK\x03\x04"sv) || text.starts_with("\xd0\xcf\x11\xe0"sv)) {
    throw InputError(
        path.string() +
        " is a workbook, a document or an archive; save it as plain text (for a table, as CSV)");
  }
  if (text.find('\0') != std::string::npos) {
    throw InputError(path.string() + " is not UTF-8 text, but UTF-16 or binary; save it as UTF-8");
  }
  while (text.starts_with("\uFEFF")) text.erase(0, "\uFEFF"sv.size());
  if (text.ends_with('\x1a')) text.pop_back();  // the end-of-file mark of DOS
  unify_line_ends(text);
  return text;
}

std::string_view valid_start(std::string_view text) {
  return {text.begin(), utf8::find_invalid(text.begin(), text.end())};
}

std::size_t count_characters(std::string_view text) {
  return is_utf8(text) ? utf8::unchecked::distance(text.begin(), text.end()) : text.size();
}

std::optional<std::string> from_utf16(std::u16string_view units) try {
  return utf8::utf16to8(units);
} catch (const utf8::invalid_utf16&) {
  return std::nullopt;
}

}  // namespace partune::tuner
