// What each change that a confined process asks for does to its view, and whether it is real.
// A refusal is thrown as a std::system_error, with the number that the kernel would have given.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>

#include "launcher/confine/passages.h"
#include "launcher/confine/stores.h"

namespace partune::launcher {

class ViewEditor {
 public:
  // A long copy ends with an error once `gives_up` says so.
  ViewEditor(Layout& layout, Passages passages, std::function<bool()> gives_up = {})
      : stores_(layout), passages_(std::move(passages)), gives_up_(std::move(gives_up)) {}

  ViewEditor(const ViewEditor&) = delete;
  ~ViewEditor();

  Stores& stores() { return stores_; }
  Passages& passages() { return passages_; }

  // These return the path on the disk with which the process can then make its call.
  std::string path_to_create(const Location& place, bool is_folder);
  std::string path_to_write(const Location& file, std::uint64_t kept_bytes);
  std::string folder_for_nameless_file(const Location& folder);

  // For a new mode, owner, time or attribute. Nothing if the call should only seem to succeed.
  std::optional<std::string> path_to_alter(const Location& place);

  // The socket that is made there next is real, for as long as the editor lives.
  void lend_real_name(const Location& place);

  void remove(const Location& place, bool is_folder);
  void rename(const Location& from, const Location& to, bool may_replace);
  void link(const Location& from, const Location& to);

  static constexpr std::uint64_t kAllBytes = UINT64_MAX;

 private:
  bool is_original(const Location& place) const;
  bool was_made_here(std::string_view name) const;
  bool is_made_for_real(const Location& place, Reach least) const;
  bool is_written_for_real(const Location& file, bool is_emptied) const;
  bool is_removed_for_real(const Location& place) const;
  bool is_mount(const Location& place) const;

  void require_writable_folder(const Location& place) const;
  void check_rename(const Location& from, const Location& to) const;
  std::string copy_up(const Location& file, std::uint64_t kept_bytes);
  void copy_out(const Location& from, const std::string& real_path);
  void remove_all(const Location& place);
  void move_out(const Location& from, const Location& to);
  void move_within(const Location& from, const Location& to);

  Stores stores_;
  Passages passages_;
  std::function<bool()> gives_up_;
  std::set<std::string, std::less<>> made_for_real_;
  std::set<std::string> lent_names_;
};

}  // namespace partune::launcher
