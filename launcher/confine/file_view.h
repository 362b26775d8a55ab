// A private view of all the files, for the processes of one job. They see the originals until they
// change them, and their changes go when the view does, even if this process is killed.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "launcher/confine/janitor.h"
#include "launcher/confine/layout.h"
#include "launcher/confine/passages.h"
#include "launcher/environment.h"

namespace partune::launcher {

class FileView;

struct ViewPlan {
  // Made if need be, and out of the processes' sight. Each view has a folder there by its name.
  std::filesystem::path home;
  std::string name;
  int node_count = 1;
  int node = 0;  // views of one name see each other's changes to shared disks
  std::filesystem::path temporary_folder = "/tmp";
  Passages passages;
  const FileView* base = nullptr;  // whose changes are seen too; it must outlive this one
};

struct FileChange {
  std::filesystem::path path;  // of a file, or of a new folder with all that it holds
  bool is_removed = false;
  std::uint64_t size_bytes = 0;
};

class FileView {
 public:
  explicit FileView(ViewPlan plan);  // throws std::system_error
  FileView(const FileView&) = delete;

  // Where we find what the processes see at that path. Nothing if they see nothing.
  std::optional<std::filesystem::path> real_path(const std::filesystem::path& path) const;
  std::filesystem::path name_of_real(const std::filesystem::path& real_path) const;
  std::vector<std::filesystem::path> store_folders() const;  // below which absolute paths repeat

  void make_folders(const std::filesystem::path& path);  // as a process would
  std::vector<FileChange> changes() const;               // but not those of the base

  // The first few hundred that the processes have opened to read, or missed, as in ReadLog.
  // Static programs are not heard of.
  std::vector<std::filesystem::path> files_read() const;

  // What of the user's would be gone or overwritten if the changes were real.
  std::vector<FileChange> losses() const;

  // Those that make reads fast. Without them a process is confined all the same.
  void add_variables(Environment& environment) const;
  void remove_variables(Environment& environment) const;

  Layout& layout() const { return *layout_; }
  const Passages& passages() const { return plan_.passages; }

 private:
  std::string preload_path() const;

  ViewPlan plan_;
  std::vector<std::string> hidden_;
  std::optional<Janitor> janitor_;
  Descriptor shortcut_;
  Descriptor layout_file_;
  std::shared_ptr<Layout> layout_;
};

// Removes what a view in that folder has left, whose process and janitor were both killed.
void remove_abandoned_view(const std::filesystem::path& folder);

}  // namespace partune::launcher
