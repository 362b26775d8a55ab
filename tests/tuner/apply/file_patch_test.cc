#include "tuner/apply/file_patch.h"

#include <gtest/gtest.h>

#include "storage/scratch_folder.h"
#include "tuner/text/errors.h"
#include "tuner/text/files.h"

namespace partune::tuner {
namespace {

TEST(InBytesOf, GivesEachLineItsOwnEndingBack) {
  EXPECT_EQ(in_bytes_of("\uFEFFa\r\nb\nc\r\nd\r\r\ne", "a\nB\nd\ne\nf\n"),
            "\uFEFFa\r\nB\nd\r\r\ne\r\r\nf\r\r\n");
  EXPECT_EQ(in_bytes_of("a\rb\r\x1a", "new\na\nb\n"), "new\ra\rb\r\x1a");
  EXPECT_EQ(in_bytes_of("{}", "{\n}"), "{\n}");
}

TEST(UnifiedDiff, JoinsNearChangesAndMarksAMissingLineEnd) {
  const FilePatch patch{
      {"/p/f", {"a\nb\nc\n1\n2\n3\n4\n5\n6\n7\nz", "A\nb\n1\n2\n3\n4\n5\n6\n7\nZ"}}};
  EXPECT_EQ(unified_diff(patch, "/p"),
            "--- a/f\n+++ b/f\n@@ -1,6 +1,5 @@\n-a\n+A\n b\n-c\n 1\n 2\n 3\n"
            "@@ -8,4 +7,4 @@\n 5\n 6\n 7\n-z\n\\ No newline at end of file\n"
            "+Z\n\\ No newline at end of file\n");
}

TEST(WritePatch, WritesNothingIfOneFileHasChangedMeanwhile) {
  const storage::ScratchFolder folder;
  write_file_atomically(folder.path() / "a", "old");
  write_file_atomically(folder.path() / "b", "the user's");
  EXPECT_THROW(
      write_patch({{folder.path() / "a", {"old", "new"}}, {folder.path() / "b", {"old", "new"}}}),
      InputError);
  EXPECT_EQ(read_file(folder.path() / "a"), "old");
}

TEST(WritePatch, TakesBackEarlierFilesIfALaterOneFails) {
  const storage::ScratchFolder folder;
  const auto first = folder.path() / "a";
  const auto second = folder.path() / std::string(252, 'b');  // leaves no room for a draft's name
  write_file_atomically(first, "old");
  std::filesystem::copy_file(first, second);
  EXPECT_THROW(write_patch({{first, {"old", "new"}}, {second, {"old", "new"}}}),
               std::runtime_error);
  EXPECT_EQ(read_file(first) + read_file(second), "oldold");
}

}  // namespace
}  // namespace partune::tuner
