# partune_static: the objects of partune, linked again into static/partune, which needs no shared
# library. Defined only where the archives exist. The C++ and C libraries come with the compiler.

set(archives)
foreach(name boost_filesystem boost_atomic re2 yaml-cpp SQLiteCpp sqlite3)
  find_library(PARTUNE_ARCHIVE_${name} lib${name}.a)
  list(APPEND archives ${PARTUNE_ARCHIVE_${name}})
endforeach()
# Another toolchain, such as conda's, must not pick up the system's archives.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-sysroot
  OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(archives MATCHES NOTFOUND OR sysroot)
  return()
endif()

set(libraries partune_tuner partune_launcher partune_storage partune_search)
add_executable(partune_static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:partune>
  packaging/static_fmt.cc packaging/static_spdlog.cc packaging/system_resolver.cc)
add_dependencies(partune_static partune)
set_target_properties(partune_static PROPERTIES
  OUTPUT_NAME partune RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
target_compile_definitions(partune_static PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_COMPILE_DEFINITIONS>)
# By file, since the targets would bring their shared libraries along.
foreach(library IN LISTS libraries)
  target_link_libraries(partune_static PRIVATE $<TARGET_FILE:${library}>)
endforeach()
target_link_libraries(partune_static PRIVATE ${archives} Threads::Threads)
# The linker warns of getaddrinfo, which system_resolver.cc makes safe, and of dlopen, which SQLite
# calls only to load extensions.
target_link_options(partune_static PRIVATE
  -static-pie LINKER:--gc-sections LINKER:--wrap=getaddrinfo)
