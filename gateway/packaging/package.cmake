# What `cmake --install` copies, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)
set(packaging_directory ${CMAKE_CURRENT_LIST_DIR})

install(TARGETS holdpoint)

# GCC 16's runtime is newer than Debian 12's, so a private copy is installed. Linking it statically
# would put two runtimes in one process, since Debian's C++ libraries load the shared one.
set(runtime_directory lib/holdpoint)
set_target_properties(holdpoint PROPERTIES INSTALL_RPATH $ORIGIN/../${runtime_directory})
foreach(library libstdc++.so.6 libgcc_s.so.1)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${library}
                  OUTPUT_VARIABLE library_path OUTPUT_STRIP_TRAILING_WHITESPACE)
  set(stripped_path ${PROJECT_BINARY_DIR}/runtime/${library})
  install(CODE "file(MAKE_DIRECTORY \"${PROJECT_BINARY_DIR}/runtime\")
                execute_process(COMMAND \"${CMAKE_STRIP}\" --strip-unneeded -o \"${stripped_path}\"
                                        \"${library_path}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${stripped_path} DESTINATION ${runtime_directory})
endforeach()

install(FILES api-policy.schema.yaml gateway/config/holdpoint.schema.yaml
              gateway/api/openapi.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/holdpoint)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES ${packaging_directory}/holdpoint.service DESTINATION lib/systemd/system)
install(FILES ${packaging_directory}/completion.bash RENAME holdpoint
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${packaging_directory}/completion.zsh RENAME _holdpoint
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "Holdpoint maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Outbound API gateway for AI agents, with approvals")
set(CPACK_PACKAGE_DESCRIPTION "Judges each call by a policy, parks the risky ones, and sends each once
after a person approves it.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "adduser, bubblewrap, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${packaging_directory}/postinst ${packaging_directory}/prerm)
include(CPack)
