#include "storage/open.h"

#include <SQLiteCpp/Database.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>
#include <tuple>

#include "storage/scratch_folder.h"
#include "storage/writer.h"

namespace partune::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic("SQLite format 3\0", 16);
constexpr std::size_t kHeaderBytes = 100;  // holds a counter that every commit raises
constexpr std::size_t kWalHeaderBytes = 32;
constexpr int kSnapshotAttempts = 500;
constexpr int kOpenTimeoutMs = 30'000;

std::string read_start(const fs::path& path, std::size_t max_bytes) {
  std::error_code missing;
  const std::uintmax_t size = fs::file_size(path, missing);
  std::string bytes(missing ? 0 : std::min<std::uintmax_t>(size, max_bytes), '\0');
  std::ifstream stream(path, std::ios::binary);
  stream.read(bytes.data(), std::ssize(bytes));
  bytes.resize(stream.gcount());
  return bytes;
}

fs::path journal_of(const fs::path& database) { return database.string() + "-journal"; }

fs::path wal_of(const fs::path& database) { return database.string() + "-wal"; }

// A commit saves the old pages in the journal before it touches the file. So if header and journal
// are the same after the copy as before, copy and journal together are a state that SQLite can
// recover, whether the writer is idle, in mid-commit or dead.
//
// Another program may have switched the file to a write-ahead log. That only grows until it gets a
// new header, so read after the copy it has every page that changed meanwhile.
bool copy_consistently(const fs::path& source, const fs::path& copy) {
  const fs::file_time_type written = fs::last_write_time(source);
  const std::string header = read_start(source, kHeaderBytes);
  const std::string journal = read_start(journal_of(source), SIZE_MAX);
  const std::string wal_header = read_start(wal_of(source), kWalHeaderBytes);
  fs::copy_file(source, copy, fs::copy_options::overwrite_existing);
  fs::permissions(copy, fs::perms::owner_read | fs::perms::owner_write);
  const std::string wal = read_start(wal_of(source), SIZE_MAX);
  if (read_start(journal_of(source), SIZE_MAX) != journal ||
      read_start(wal_of(source), kWalHeaderBytes) != wal_header ||
      read_start(source, kHeaderBytes) != header ||
      fs::last_write_time(source) != written) {  // a whole log may have come and gone
    return false;
  }
  if (!journal.empty()) std::ofstream(journal_of(copy), std::ios::binary) << journal;
  if (!wal.empty()) std::ofstream(wal_of(copy), std::ios::binary) << wal;
  return true;
}

void require_sqlite_file(const fs::path& path) {
  if (!std::ifstream(path) || fs::is_directory(path)) {
    const int error_number = fs::is_directory(path) ? EISDIR : errno;
    throw OpenError(fmt::format("cannot read {}: {}; name the STEM.db of a sweep", path.string(),
                                std::strerror(error_number)));
  }
  const std::string start = read_start(path, kMagic.size());
  if (!start.empty() && start != kMagic) {
    throw OpenError(
        fmt::format("{} is not a partune database; name the STEM.db of a sweep", path.string()));
  }
}

// SQLite gives the journal the same mode and owner. A pod that runs as root must leave the file
// readable for whoever owns the sweep's folder.
void create_private(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) return;  // opening it says why
  struct stat folder{};
  if (geteuid() == 0 && stat(fs::absolute(path).parent_path().c_str(), &folder) == 0)
    std::ignore = fchown(descriptor, folder.st_uid, folder.st_gid);
  close(descriptor);
}

// Lustre without a flock option, for one, refuses every lock.
bool refuses_locks(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  if (descriptor < 0) return false;
  const struct flock first_byte = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = 1};
  const bool refuses =
      fcntl(descriptor, F_SETLK, &first_byte) != 0 && errno != EACCES && errno != EAGAIN;
  close(descriptor);
  return refuses;
}

std::unique_ptr<SQLite::Database> open_and_migrate(const fs::path& path, const std::string& shown,
                                                   const char* settings, bool takes_locks) {
  try {
    auto database = std::make_unique<SQLite::Database>(
        path.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, kOpenTimeoutMs,
        takes_locks ? "" : "unix-none");
    // Without the last, a row that is replaced would stay in pruned_counts.
    database->exec(
        "PRAGMA trusted_schema = OFF; PRAGMA foreign_keys = ON; PRAGMA recursive_triggers = ON");
    migrate(*database, shown);
    database->exec(settings);
    return database;
  } catch (const SQLite::Exception& error) {
    if (error.getErrorCode() == SQLITE_CORRUPT || error.getErrorCode() == SQLITE_NOTADB) {
      throw damaged(shown, error.what());
    }
    throw OpenError(fmt::format(
        "cannot open {}: {}; check its folder's permissions and free space, and that no other "
        "program holds it",
        shown, error.what()));
  }
}

}  // namespace

OpenError damaged(const std::string& shown_path, std::string_view detail) {
  return OpenError{fmt::format(
      "{} is damaged ({}); restore it from a copy, or salvage it with sqlite3's .recover",
      shown_path, detail)};
}

std::unique_ptr<SQLite::Database> open_snapshot(const fs::path& path) {
  require_sqlite_file(path);
  const ScratchFolder scratch;
  const fs::path copy = scratch.path() / "snapshot.db";
  try {
    // The journal lies beside the file itself, not beside a link to it.
    for (int attempt = 1; !copy_consistently(fs::canonical(path), copy); ++attempt) {
      if (attempt == kSnapshotAttempts) {
        throw OpenError(fmt::format("{} changes too fast to be read; try again", path.string()));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(attempt % 10));
    }
  } catch (const fs::filesystem_error& error) {
    throw OpenError(
        fmt::format("cannot copy {} to {} for reading: {}; set TMPDIR to a folder with room",
                    path.string(), scratch.path().string(), error.code().message()));
  }
  // The open file stays readable after its folder is gone, once it needs no log beside it.
  return open_and_migrate(copy, path.string(),
                          "PRAGMA journal_mode = DELETE; PRAGMA query_only = ON",
                          !refuses_locks(copy));
}

std::optional<std::string> stamp_of(const fs::path& path) {
  std::error_code unreadable;
  const fs::path file = fs::canonical(path, unreadable);
  if (unreadable || !fs::is_regular_file(file, unreadable)) return std::nullopt;
  // A commit has a journal from before its first write until after its last.
  const std::string header = read_start(file, kHeaderBytes);
  const auto written = fs::last_write_time(file, unreadable).time_since_epoch().count();
  if (!read_start(journal_of(file), 1).empty() || fs::exists(wal_of(file), unreadable) ||
      read_start(file, kHeaderBytes) != header)
    return std::nullopt;
  return header + std::to_string(written);
}

std::unique_ptr<SQLite::Database> open_in_place(const fs::path& path) try {
  std::string address = "file://";
  for (const unsigned char byte : fs::absolute(path).string())
    address += byte == '/' ? "/" : fmt::format("%{:02x}", byte);
  auto database = std::make_unique<SQLite::Database>(address + "?immutable=1",
                                                     SQLite::OPEN_READONLY | SQLite::OPEN_URI);
  database->exec("PRAGMA trusted_schema = OFF");
  return has_current_format(*database) ? std::move(database) : nullptr;
} catch (const SQLite::Exception&) {
  return nullptr;  // open_snapshot() says what is wrong
}

std::unique_ptr<SQLite::Database> open_for_writing(const fs::path& path) {
  if (fs::exists(path)) {
    require_sqlite_file(path);
  } else if (path != Writer::kInMemory) {
    create_private(path);
  }
  // A write-ahead log needs shared memory, which NFS and Lustre cannot give. Deleting the journal
  // after each commit makes ext4 slower and slower at creating files.
  return open_and_migrate(path, path.string(), "PRAGMA journal_mode = TRUNCATE",
                          path == Writer::kInMemory || !refuses_locks(path));
}

}  // namespace partune::storage
