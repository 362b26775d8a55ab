# Where the libraries' static archives exist, as on Debian 12:
# - partune links them, and loads only the C library. Loading the rest took a quarter of the time
#   of a trivial launch.
# - partune_static, the same objects linked again into static/partune, needs no shared library.

set(archives)
foreach(name boost_filesystem boost_atomic re2 seccomp sodium yaml-cpp SQLiteCpp sqlite3)
  find_library(PARTUNE_ARCHIVE_${name} lib${name}.a)
  list(APPEND archives ${PARTUNE_ARCHIVE_${name}})
endforeach()
# Another toolchain, such as conda's, must not pick up the system's archives.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-sysroot
  OUTPUT_VARIABLE sysroot OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(archives MATCHES NOTFOUND OR sysroot)
  return()
endif()

# By file, since the targets would bring their shared libraries along.
set(own_archives)
foreach(library partune_tuner partune_launcher partune_storage partune_search)
  list(APPEND own_archives $<TARGET_FILE:${library}>)
endforeach()
add_library(fmt_and_spdlog OBJECT EXCLUDE_FROM_ALL
  packaging/static_fmt.cc packaging/static_spdlog.cc)
target_compile_definitions(fmt_and_spdlog PRIVATE
  $<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_COMPILE_DEFINITIONS>)

# Those two sources follow the insides of these versions; with others the build must not fail.
if(NOT PARTUNE_SANITIZE AND fmt_VERSION MATCHES "^9[.]" AND spdlog_VERSION MATCHES "^1[.]10[.]")
  # The shared libraries come later on the line, so --as-needed drops them.
  target_link_libraries(partune PRIVATE fmt_and_spdlog ${own_archives} ${archives})
  # With lazy binding, every forked worker would look up the same symbols again.
  target_link_options(partune PRIVATE
    -static-libstdc++ -static-libgcc LINKER:--as-needed LINKER:--gc-sections LINKER:-z,now)
endif()

add_executable(partune_static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:partune>
  packaging/system_resolver.cc)
add_dependencies(partune_static partune)
set_target_properties(partune_static PROPERTIES
  OUTPUT_NAME partune RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
target_link_libraries(partune_static PRIVATE
  fmt_and_spdlog ${own_archives} ${archives} Threads::Threads)
# The linker warns of getaddrinfo, which system_resolver.cc makes safe, and of dlopen, which SQLite
# calls only to load extensions.
target_link_options(partune_static PRIVATE
  -static-pie LINKER:--gc-sections LINKER:--wrap=getaddrinfo)
