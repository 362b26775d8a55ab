find_package(Boost 1.81 REQUIRED COMPONENTS filesystem)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(partune_launcher STATIC ${sources})
target_link_libraries(partune_launcher
  PUBLIC fmt::fmt
  PRIVATE Boost::filesystem nlohmann_json::nlohmann_json spdlog::spdlog Threads::Threads)
