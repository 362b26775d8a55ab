// The records of a private view: its copies, its marks and its doubts. layout.h has their form.
// Failures are thrown as std::system_error.
#pragma once

#include <climits>
#include <string>
#include <vector>

#include "launcher/confine/path_walk.h"

namespace partune::launcher {

using Location = BasicLocation<PATH_MAX>;

inline std::string name_of(const Location& place) { return std::string(place.name.view()); }
inline std::string real_path_of(const Location& place) { return place.real().as_path(); }

struct FolderEntry {
  std::string name;
  std::uint64_t inode = 0;
  unsigned char type = 0;  // DT_REG and its like
};

class Stores {
 public:
  explicit Stores(Layout& layout) : layout_(layout) {}
  const Layout& layout() const { return layout_; }

  Location locate(pid_t thread, int folder_fd, std::string_view path, LastLink last_link) const;
  Location locate(std::string_view name, LastLink last_link = LastLink::kAlwaysKept) const;
  std::vector<FolderEntry> entries_of(const Location& folder) const;  // without the two dots

  std::string own_path(std::string_view name) const;  // in the view's own store
  bool is_own(const Location& place) const;

  // Each makes the store's folders above it, and returns its own path.
  std::string prepare_for(std::string_view name);
  std::string prepare_folder(std::string_view name);
  std::string spare_path_beside(std::string_view name);  // for a copy that is not complete

  void mark(std::string_view name, std::string_view below);

  // Whatever lies below the name stays out of sight once its own entry has gone.
  void cover(std::string_view name);

  // It is about to be replaced or to go. A moved folder takes more along than a removed one.
  void doubt(const Location& place, bool is_moved = false);
  void doubt_name(std::string_view name) { layout_.doubts.add_name(name); }

  // Gives a folder an inode and a mode in the own store, with the same content. Returns its mark.
  std::string adopt(const Location& folder);

 private:
  void doubt_all_in(const std::string& real_path);

  Layout& layout_;
};

}  // namespace partune::launcher
