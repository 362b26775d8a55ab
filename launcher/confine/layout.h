// How a private view lies on the disk. The tracer and every confined process map one copy of this.
//
// A store is a folder that mirrors absolute paths: what a process writes to /a/b goes to STORE/a/b.
// A folder of the view is the union of its sources, which are at most the view's own store, that of
// the view which it builds on, and the original. A mark, the link STORE/a/.partune-below/b, says
// what lies below the store's /a/b in place of the usual: nothing if /a/b was removed, or another
// path if that was moved here. All is on the disk, so nodes that share a store share the view.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstdint>
#include <span>

#include "launcher/confine/fixed_text.h"

namespace partune::launcher {

inline constexpr const char* kLayoutVariable = "PARTUNE_VIEW";  // a path from which to map it

inline constexpr std::string_view kMarksFolder = ".partune-below";
inline constexpr std::string_view kNothingBelow = "-";  // other marks are paths, joined by a slash

// The originals for which the kernel's own answer may not be the view's. A false alarm costs only
// time, so one bit for each will do.
class Doubts {
 public:
  void add(const struct stat& file) { set(key_of(file.st_dev, file.st_ino)); }
  bool has(std::uint64_t device, std::uint64_t inode) const { return get(key_of(device, inode)); }

  // For a link or folder that has gone, since paths through it end at files that have not.
  void add_name(std::string_view name) {
    set(key_of(name));
    has_names_ = true;
  }
  bool has_name_in(std::string_view path) const {
    while (has_names_ && !path.empty()) {
      const std::string_view name = first_part(path, path.find('/'));
      if (get(key_of(name))) return true;
      path = part_from(path, name.size() + 1);
    }
    return false;
  }

  void add_all(const Doubts& others) {
    for (std::size_t at = 0; at < kWords; ++at) {
      if (const std::uint64_t word = others.words_[at]) words_[at] |= word;
    }
    if (others.has_names_) has_names_ = true;
  }

 private:
  static constexpr int kKeyBits = 20;
  static constexpr std::size_t kWords = (1 << kKeyBits) / 64;

  static std::uint64_t key_of(std::uint64_t first, std::uint64_t second) {
    constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    return (first * kGoldenRatio ^ second) * kGoldenRatio >> (64 - kKeyBits);
  }
  static std::uint64_t key_of(std::string_view name) {
    std::uint64_t hash = 0;
    for (const unsigned char letter : name) hash = hash * 131 + letter;
    return key_of(name.size(), hash);
  }
  void set(std::uint64_t key) { words_[key / 64] |= 1ULL << key % 64; }
  bool get(std::uint64_t key) const { return (words_[key / 64] >> key % 64 & 1) != 0; }

  std::atomic<bool> has_names_;
  std::atomic<std::uint64_t> words_[kWords];
};

// It starts as zero bytes, and only the doubts change once processes run.
struct Layout {
  using Path = FixedText<1024>;
  static constexpr int kMostOpenFolders = 32;
  static constexpr int kMostAreas = 256;

  // What is written goes to a disk that is like the one that it was meant for.
  enum Disk { kThisNodes, kShared, kTemporary, kDiskCount };
  struct Stores {
    Path own;
    Path base;  // empty if the view builds on no other
  };
  struct Area {
    Disk disk;
    Path folder;
  };

  // The innermost area that holds the path.
  const Area& area_of(std::string_view path) const {
    int at = area_count - 1;
    while (at > 0 && !lies_in(path, areas[at].folder.view())) --at;
    return areas[at];
  }

  // The path in the view that a path on the disk mirrors, or that path itself.
  std::string_view without_store(std::string_view path) const {
    for (const Stores& each : stores) {
      for (const Path* store : {&each.own, &each.base}) {
        if (store->size() > 0 && lies_in(path, store->view()))
          return part_from(path, store->size());
      }
    }
    return path;
  }
  bool is_in_store(std::string_view path) const {
    return without_store(path).size() != path.size();
  }

  bool has_other_writers;  // on other nodes, whose changes raise no doubts here
  int area_count;
  int open_folder_count;
  Stores stores[kDiskCount];
  Doubts doubts;
  Path open_folders[kMostOpenFolders];  // seen as they are, whatever became of those above them
  Area areas[kMostAreas];               // the root first, and each before those within it
};

}  // namespace partune::launcher
