# The HTML report needs two files that conda-forge lacks. Without them, everything else still builds.
# Sets PARTUNE_HTML.

include(CheckCXXSourceCompiles)
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js $ENV{CONDA_PREFIX}/share)
# Asked of the compiler: find_path could add the system's headers to another toolchain's.
check_cxx_source_compiles("
#if __has_include(<kainjow/mustache.hpp>)
int main() {}
#endif" PARTUNE_HAS_MUSTACHE)

if(CHART_JS AND PARTUNE_HAS_MUSTACHE)
  set(PARTUNE_HTML ON)
else()
  set(PARTUNE_HTML OFF)
  unset(PARTUNE_HAS_MUSTACHE CACHE)  # so that the next configuration looks again
  message(WARNING "chart.min.js or kainjow/mustache.hpp is missing, so this build cannot write "
    "HTML reports. docs/install.md says how to add them.")
endif()
