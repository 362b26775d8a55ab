find_package(SQLiteCpp REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(partune_storage STATIC ${sources})
target_link_libraries(partune_storage PUBLIC partune_search PRIVATE SQLiteCpp nlohmann_json::nlohmann_json)
