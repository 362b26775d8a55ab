cmake_minimum_required(VERSION 3.22)
# -O3 lengthens the build and speeds up nothing that the benchmarks measure.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG" CACHE STRING "Flags of optimised builds")
project(partune VERSION 0.1.0 LANGUAGES C CXX)

option(PARTUNE_TESTS "Configure the tests and benchmarks" ON)
# A newer compiler's new warnings must not stop a user's build.
string(REGEX MATCH "^GNU12" usual_compiler ${CMAKE_CXX_COMPILER_ID}${CMAKE_CXX_COMPILER_VERSION})
string(COMPARE NOTEQUAL "${usual_compiler}" "" usual_compiler)
option(PARTUNE_WERROR "Treat compiler warnings as errors" ${usual_compiler})

option(PARTUNE_SANITIZE "Build with ASan and UBSan, and the fuzzer; needs clang" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

# g++ 12 reports std::string's operator+ under -Wrestrict, wrongly (GCC bug 105329). It also
# takes a source that is compiled with its folder for a header.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-subobject-linkage>" $<$<BOOL:${PARTUNE_WERROR}>:-Werror>)
include_directories(${PROJECT_SOURCE_DIR})
if(PARTUNE_SANITIZE)
  add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(spdlog REQUIRED)

include(cmake/unity.cmake)
add_subdirectory(search)
add_subdirectory(launcher)
add_subdirectory(storage)
add_subdirectory(tuner)
include(cmake/install.cmake)

if(PARTUNE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
