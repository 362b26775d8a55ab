#include "tuner/text/encoding.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <array>

#include "storage/scratch_folder.h"
#include "tuner/text/csv.h"
#include "tuner/text/display.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

class SavedText : public testing::Test {
 protected:
  std::filesystem::path saved(std::string_view bytes) const {
    write_file_atomically(folder_.path() / "saved", bytes);
    return folder_.path() / "saved";
  }

 private:
  storage::ScratchFolder folder_;
};

TEST_F(SavedText, ReadsLikeTheCleanFile) {
  for (const char* bytes : {"é\nb\n", "\uFEFFé\r\nb\r\n", "é\rb\r", "é\r\r\nb\r\n\x1a"})
    EXPECT_EQ(read_text_file(saved(bytes), 1), "é\nb\n") << bytes;
}

TEST_F(SavedText, MayHaveACommentInAnotherEncoding) {
  EXPECT_EQ(read_text_file(saved("# caf\xe9\n"), 1), "# caf\xe9\n");
}

TEST_F(SavedText, InUtf16IsRefusedByThatName) {
  for (const std::string_view bytes : {"\xff\xfe{\0}\0"sv, "\xfe\xff\0{\0}"sv, "{\0}\0"sv}) {
    EXPECT_THAT([&] { read_text_file(saved(bytes), 1); },
                ThrowsMessage<InputError>(HasSubstr("UTF-16")));
  }
}

TEST_F(SavedText, ATableInAWindowsCodePageIsRefusedWithItsLine) {
  EXPECT_THAT(
      [&] {
        CsvTable::read(saved("score\r\n1\r\n1\xa0"
                             "234\r\n"),
                       std::array{"score"sv});
      },
      ThrowsMessage<InputError>(HasSubstr("line 3: the text is not UTF-8")));
}

TEST(Encoding, ACutFallsBetweenCharacters) {
  EXPECT_EQ(valid_start("a配置"sv.substr(0, 6)), "a配");
  EXPECT_EQ(count_characters("a配置😀"), 4);
}

TEST(Encoding, EscapesMustPairTheirSurrogates) {
  EXPECT_EQ(from_utf16(u"é😀"), "é😀");
  EXPECT_EQ(from_utf16(u"😀"sv.substr(0, 1)), std::nullopt);
  EXPECT_EQ(from_utf16(u"😀"sv.substr(1)), std::nullopt);
}

TEST(Encoding, PrintableTextHasNoControlsAndNoBrokenCharacters) {
  EXPECT_EQ(printable("é\t\n\x1b|\x7f|\u009b|\xff|\xc0\xaf|\xed\xa0\x80|\xe9\x85"),
            "é\t\n\uFFFD|\uFFFD|\uFFFD|\uFFFD|\uFFFD|\uFFFD|\uFFFD");
}

RC_GTEST_PROP(Encoding, AnyBytesBecomePrintableOnce, (const std::string& bytes)) {
  const std::string shown = printable(bytes);
  RC_ASSERT(is_utf8(shown));
  RC_ASSERT(printable(shown) == shown);
}

}  // namespace
}  // namespace partune::tuner
