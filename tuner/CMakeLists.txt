find_package(CLI11 REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(tomlplusplus 3.3 REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(SODIUM REQUIRED IMPORTED_TARGET libsodium)
# conda-forge's package has no CMake configuration.
find_path(UTFCPP_INCLUDE utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
file(GLOB_RECURSE data_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/configs
  ${PROJECT_SOURCE_DIR}/configs/*)
list(FILTER data_files EXCLUDE REGEX "^examples/")
foreach(name IN LISTS data_files)
  partune_embed(${name} ${PROJECT_SOURCE_DIR}/configs/${name})
endforeach()
include(${PROJECT_SOURCE_DIR}/cmake/html_report.cmake)
if(PARTUNE_HTML)
  partune_embed(report/chart.min.js ${CHART_JS})
endif()
partune_write_embedded(${CMAKE_CURRENT_BINARY_DIR}/builtin_table.cc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/cli/[^/]*$")
if(NOT PARTUNE_HTML)
  list(TRANSFORM sources REPLACE ".*/report/html[.]cc$" ${PROJECT_SOURCE_DIR}/packaging/without_html.cc)
endif()
add_library(partune_tuner STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/builtin_table.cc)
partune_compile_by_folder(partune_tuner)
target_include_directories(partune_tuner SYSTEM PRIVATE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
target_include_directories(partune_tuner SYSTEM PRIVATE ${UTFCPP_INCLUDE})
target_link_libraries(partune_tuner
  PUBLIC partune_search partune_launcher partune_storage nlohmann_json::nlohmann_json
  PRIVATE PkgConfig::RE2 PkgConfig::SODIUM spdlog::spdlog
    $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(partune ${cli_sources})
partune_compile_by_folder(partune)
target_link_libraries(partune PRIVATE partune_tuner CLI11::CLI11)
