// Reading what /proc says of a process that may go at any moment.
#pragma once

#include <string>
#include <string_view>

namespace partune::launcher {

// Each is empty if there is nothing to read.
std::string start_of_file(const std::string& path, std::size_t size_bytes);
std::string link_target(const std::string& path);
std::string field_in_proc(const std::string& path, std::string_view name);  // after "name:"

int parent_of(int process);  // 0 if it has gone

}  // namespace partune::launcher
