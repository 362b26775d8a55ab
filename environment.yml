# Everything that building partune needs, for machines without root. See docs/install.md.
name: partune
channels:
  - conda-forge
dependencies:
  - c-compiler
  - cxx-compiler
  - gxx=14
  - sysroot_linux-64=2.17  # so that the result runs on old systems too
  - cmake>=3.22
  - ninja
  - pkg-config
  - cli11=2.3  # later ones reflow the examples in --help
  - eigen=3.4
  - fmt=11
  - libboost-devel>=1.81
  - libseccomp>=2.5.2
  - libsodium
  - nlohmann_json>=3.11
  - re2
  - spdlog>=1.12
  - sqlitecpp
  - tomlplusplus>=3.3
  - utfcpp
  - yaml-cpp
variables:
  PARTUNE_SYSTEM_PACKAGES: "no"
