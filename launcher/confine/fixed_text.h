// Text in a buffer of its own, for shared memory and for code that must not allocate.
#pragma once

#include <cstddef>
#include <cstring>
#include <string_view>

namespace partune::launcher {

// Like substr, which would bring the C++ library's exceptions into the shortcut.
constexpr std::string_view first_part(std::string_view text, std::size_t size) {
  return {text.data(), size < text.size() ? size : text.size()};
}
constexpr std::string_view part_from(std::string_view text, std::size_t start) {
  text.remove_prefix(first_part(text, start).size());
  return text;
}

// Whether the path is the folder or lies below it. Neither ends in a slash, so the root is empty.
constexpr bool lies_in(std::string_view path, std::string_view folder) {
  return first_part(path, folder.size()) == folder &&
         (path.size() == folder.size() || path[folder.size()] == '/');
}

constexpr std::string_view folder_of(std::string_view path) {
  return path.empty() ? path : first_part(path, path.rfind('/'));
}

template <std::size_t kBytes>
class FixedText {
 public:
  FixedText() { bytes_[0] = '\0'; }
  FixedText(const FixedText& other) { assign(other.view()); }
  FixedText& operator=(const FixedText& other) {
    if (this != &other) assign(other.view());
    return *this;
  }

  std::string_view view() const { return {bytes_, size_}; }
  const char* as_path() const { return size_ == 0 ? "/" : bytes_; }
  std::size_t size() const { return size_; }
  char* data() { return bytes_; }
  bool operator==(std::string_view other) const { return view() == other; }

  void resize(std::size_t size) {
    size_ = size;
    bytes_[size] = '\0';
  }

  // Both return false if the pieces do not fit.
  template <typename... Pieces>
  bool append(const Pieces&... pieces) {
    return (append_one(pieces) && ...);
  }
  template <typename... Pieces>
  bool assign(const Pieces&... pieces) {
    size_ = 0;
    return append(pieces...);
  }

 private:
  bool append_one(std::string_view piece) {
    if (size_ + piece.size() >= kBytes) return false;
    if (!piece.empty()) std::memmove(bytes_ + size_, piece.data(), piece.size());
    resize(size_ + piece.size());
    return true;
  }

  std::size_t size_ = 0;
  char bytes_[kBytes];
};

}  // namespace partune::launcher
