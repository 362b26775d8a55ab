// Plain work on real files, for a private view. Failures are thrown as std::system_error.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace partune::launcher {

// With the error number that the confined process is to get.
[[noreturn]] void refuse(int error_number);
void check_call(long result);  // throws errno if it is negative

std::optional<struct stat> status_of(const std::string& path);  // of a link itself

// Copies a file, link or pipe with its mode and times. Of a file it takes at most so many bytes,
// and it shares them or leaves holes where the disk allows. It asks `gives_up` as it goes.
void copy_entry(const std::string& from, const std::string& to, std::uint64_t most_bytes,
                const std::function<bool()>& gives_up);

// Also what lies in folders that were made read-only. Returns whether all is gone.
bool remove_whole(const std::string& path);

}  // namespace partune::launcher
