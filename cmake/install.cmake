# What `cmake --install` puts under the prefix, once the target "installable" is built. Nothing
# installed knows the prefix, so the tree can be moved.

include(${CMAKE_CURRENT_LIST_DIR}/static.cmake)
if(TARGET partune_static)
  set(program partune_static)
else()
  set(program partune)
  set_target_properties(partune PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()

set(generator ${PROJECT_SOURCE_DIR}/packaging/manual/generate)
set(manual ${PROJECT_BINARY_DIR}/manual)
file(GLOB generator_parts ${PROJECT_SOURCE_DIR}/packaging/manual/*)
add_custom_command(OUTPUT ${manual}/partune.1 ${manual}/partune.bash ${manual}/partune.zsh
  COMMAND ${generator} $<TARGET_FILE:${program}> ${manual}
  DEPENDS ${program} ${generator_parts}
  COMMENT "Generating the man page and shell completion")
add_custom_target(installable DEPENDS ${manual}/partune.1)

install(TARGETS ${program} DESTINATION bin)
install(FILES ${manual}/partune.1 DESTINATION share/man/man1)
install(FILES ${manual}/partune.bash DESTINATION share/bash-completion/completions RENAME partune)
install(FILES ${manual}/partune.zsh DESTINATION share/zsh/site-functions RENAME _partune)
install(DIRECTORY configs/presets configs/examples DESTINATION share/partune
  PATTERN __pycache__ EXCLUDE)
install(FILES configs/tuner.schema.json DESTINATION share/partune)
install(FILES LICENSE NOTICE DESTINATION share/doc/partune)
install(DIRECTORY docs/ DESTINATION share/doc/partune)
if(TARGET partune_static)  # the texts that NOTICE refers to
  set(licenses share/doc/partune/licenses)
  install(FILES /usr/share/common-licenses/LGPL-2.1 /usr/share/common-licenses/MPL-2.0
    DESTINATION ${licenses} OPTIONAL)
  install(FILES /usr/share/doc/libc6/copyright DESTINATION ${licenses} RENAME glibc OPTIONAL)
endif()
