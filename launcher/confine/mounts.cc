#include "launcher/confine/mounts.h"

#include <mntent.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>

#include "launcher/text.h"

namespace partune::launcher {
namespace {

using Disk = Layout::Disk;

// By folder. A network's mounts are too various to list, so these are the others.
std::map<std::string, Disk> disks_of_mounts() {
  std::map<std::string, Disk> disks{{"", Disk::kThisNodes}};
  const auto close_table = [](FILE* table) { endmntent(table); };
  const std::unique_ptr<FILE, decltype(close_table)> table(setmntent("/proc/self/mounts", "re"));
  mntent mount{};
  std::array<char, 1 << 14> line;
  while (table && getmntent_r(table.get(), &mount, line.data(), line.size())) {
    const std::string folder = mount.mnt_dir == std::string_view("/") ? "" : mount.mnt_dir;
    struct stat status{};
    const bool is_local =
        std::string_view(mount.mnt_fsname).starts_with("/dev/")
            ? mount.mnt_type != std::string_view("gpfs")
            : is_listed(mount.mnt_type, "overlay,tmpfs,ramfs,rootfs,zfs,squashfs");
    // Containers have single files mounted, such as /etc/hosts. A network's mount may not answer.
    if (lies_in(folder, "/proc") || lies_in(folder, "/sys") || lies_in(folder, "/dev") ||
        (is_local && (stat(mount.mnt_dir, &status) != 0 || !S_ISDIR(status.st_mode))))
      continue;
    disks[folder] = is_local ? Disk::kThisNodes : Disk::kShared;
  }
  return disks;
}

}  // namespace

void lay_out_areas(const std::filesystem::path& view_folder,
                   const std::filesystem::path& temporary_folder, Layout& layout) {
  std::map<std::string, Disk> disks = disks_of_mounts();
  const auto disk_of = [&](std::string_view path) -> Disk& {
    while (!disks.contains(std::string(path))) path = folder_of(path);
    return disks[std::string(path)];
  };
  disk_of(temporary_folder.native()) = Disk::kTemporary;
  disk_of(view_folder.native()) = Disk::kShared;
  for (const auto& [folder, disk] : disks) {
    const bool is_new = layout.area_count == 0 || layout.area_of(folder).disk != disk;
    if (!is_new || layout.area_count == Layout::kMostAreas) continue;
    Layout::Area& area = layout.areas[layout.area_count];
    area.disk = disk;
    if (area.folder.assign(folder)) ++layout.area_count;
  }
}

}  // namespace partune::launcher
