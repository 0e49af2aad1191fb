# What `cmake --install` and the .deb hold, and the program's part of the Python package.
include(GNUInstallDirs)

file(GLOB templates CONFIGURE_DEPENDS templates/*.jinja)
set(share ${CMAKE_INSTALL_DATADIR})
set(completion src/cli/completion)

install(TARGETS tokenmill)
install(TARGETS tokenmill_grpc LIBRARY DESTINATION ${TOKENMILL_MODULE_DIR})
install(FILES python/compat/tokenmill_vllm/openai_frontend/main.py
        DESTINATION ${share}/tokenmill/openai_frontend)
install(FILES ${templates} DESTINATION ${share}/tokenmill/templates)
install(FILES deploy/systemd/config.yaml deploy/systemd/tokenmill.service
        DESTINATION ${share}/tokenmill/systemd)
install(FILES ${completion}/tokenmill.bash DESTINATION ${share}/bash-completion/completions
        RENAME tokenmill)
install(FILES ${completion}/tokenmill.fish DESTINATION ${share}/fish/vendor_completions.d)
install(FILES ${completion}/_tokenmill DESTINATION ${share}/zsh/site-functions)
# Debian's zsh reads site-functions only under /usr/local.
install(FILES ${completion}/_tokenmill DESTINATION ${share}/zsh/vendor-completions)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

if(TOKENMILL_BUILD_PYTHON)
  install(TARGETS tokenmill DESTINATION tokenmill/bin COMPONENT python EXCLUDE_FROM_ALL)
  install(TARGETS tokenmill_grpc LIBRARY DESTINATION tokenmill/${TOKENMILL_MODULE_DIR}
          COMPONENT python EXCLUDE_FROM_ALL)
  install(FILES ${templates} DESTINATION tokenmill/templates COMPONENT python EXCLUDE_FROM_ALL)
  # The package in the build folder finds the program where an installed one does.
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/tokenmill/bin)
  file(CREATE_LINK ../../../bin/tokenmill ${PROJECT_BINARY_DIR}/python/tokenmill/bin/tokenmill
       SYMBOLIC)
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Server for large language models on CPUs")
set(CPACK_PACKAGE_DESCRIPTION
    "It takes vLLM's command line and serves the OpenAI API, without Python.")
# The format requires this field. Whoever publishes the package fills it in.
set(CPACK_PACKAGE_CONTACT "Unspecified")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
# Whatever the builder's umask.
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
include(CPack)
