find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS filesystem)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp>=2.5.2)

# Confined programs preload this library, and the binary carries its file.
add_library(partune_shortcut MODULE confine/shortcut/shortcut.cc)
target_compile_options(partune_shortcut PRIVATE -O2 -fno-exceptions -fno-sanitize=all
  -fno-stack-protector -fvisibility=hidden -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
# Otherwise the headers of glibc before 2.33 define stat() and its kin themselves.
target_compile_definitions(partune_shortcut PRIVATE __NO_INLINE__)
target_link_options(partune_shortcut PRIVATE -nostdlib -fno-sanitize=all -s)
set(shortcut_bytes ${CMAKE_CURRENT_BINARY_DIR}/shortcut_bytes.c)
file(GENERATE OUTPUT ${shortcut_bytes} CONTENT [[
__asm__(".section .rodata\n.global partune_shortcut_start, partune_shortcut_end\n"
        "partune_shortcut_start: .incbin \"$<TARGET_FILE:partune_shortcut>\"\n"
        "partune_shortcut_end:\n.previous");
]])
set_source_files_properties(${shortcut_bytes} PROPERTIES OBJECT_DEPENDS
  ${CMAKE_CURRENT_BINARY_DIR}/${CMAKE_SHARED_MODULE_PREFIX}partune_shortcut.so)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/confine/shortcut/[^/]*$")
add_library(partune_launcher STATIC ${sources} ${shortcut_bytes})
add_dependencies(partune_launcher partune_shortcut)
partune_compile_by_folder(partune_launcher)
target_link_libraries(partune_launcher
  PUBLIC fmt::fmt
  PRIVATE Boost::filesystem nlohmann_json::nlohmann_json PkgConfig::SECCOMP spdlog::spdlog
    Threads::Threads)
if(Boost_VERSION_STRING VERSION_GREATER_EQUAL 1.86)  # Boost.Process is no longer only headers
  find_package(Boost REQUIRED CONFIG COMPONENTS process)
  target_link_libraries(partune_launcher PRIVATE Boost::process)
endif()
