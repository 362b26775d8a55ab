#include "tuner/text/encoding.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "launcher/confine/job_sight.h"
#include "launcher/text.h"
#include "tuner/text/errors.h"

namespace partune::tuner {
namespace {

using namespace std::string_view_literals;

// Reads in blocks, as a pipe has no size to check beforehand.
std::string read_at_most(const std::filesystem::path& path, std::size_t most_mib) {
  std::ifstream file(launcher::as_job_sees(path), std::ios::binary);
  std::string bytes;
  std::array<char, 65536> block;
  while (file.read(block.data(), block.size()) || file.gcount() > 0) {
    bytes.append(block.data(), file.gcount());
    if (bytes.size() > most_mib << 20) {
      throw InputError(fmt::format("{} is larger than the limit of {} MiB; is it the right file?",
                                   path.string(), most_mib));
    }
  }
  if (!file.eof()) {
    throw InputError(fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)));
  }
  return bytes;
}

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
  std::string text = launcher::decoded_if_utf16(read_at_most(path, most_mib));
  if (text.starts_with("PK\x03\x04"sv) || text.starts_with("\xd0\xcf\x11\xe0"sv)) {
    throw InputError(
        path.string() +
        " is a workbook, a document or an archive; save it as plain text (for a table, as CSV)");
  }
  if (text.find('\0') != std::string::npos) {
    throw InputError(path.string() + " is not UTF-8 or UTF-16 text; save it as UTF-8");
  }
  while (text.starts_with("\uFEFF")) text.erase(0, "\uFEFF"sv.size());
  if (text.ends_with('\x1a')) text.pop_back();  // the end-of-file mark of DOS
  unify_line_ends(text);
  return text;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const auto lead = static_cast<unsigned char>(text.front());
    const std::size_t length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    const auto continues = [](char byte) { return (byte & 0xc0) == 0x80; };
    if ((lead >= 0x80 && lead < 0xc2) || lead > 0xf4 || text.size() < length ||
        !std::ranges::all_of(text.substr(1, length - 1), continues)) {
      return false;
    }
    text.remove_prefix(length);
  }
  return true;
}

std::string from_windows_1252(std::string_view bytes) {
  // It differs from Latin-1 in these, which start at 0x80.
  constexpr std::u16string_view kSigns = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  std::u16string units;
  for (const unsigned char byte : bytes) {
    units += byte >= 0x80 && byte < 0xa0 ? kSigns[byte - 0x80] : char16_t{byte};
  }
  return launcher::from_utf16(units);
}

}  // namespace partune::tuner
