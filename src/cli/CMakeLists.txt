find_package(CURL 7.77 REQUIRED)
find_library(EDIT_LIBRARY edit REQUIRED)
find_package(OpenSSL REQUIRED)

tokenmill_library(cli
  SOURCES *.cpp batch/*.cpp bench/*.cpp client/*.cpp completion/*.cpp eval/*.cpp triton/*.cpp
  PUBLIC tokenmill_base
  PRIVATE tokenmill_backend_cpu tokenmill_backend_weights tokenmill_engine tokenmill_frontend
          tokenmill_hub tokenmill_models tokenmill_options tokenmill_server tokenmill_triton
          CURL::libcurl OpenSSL::Crypto ${EDIT_LIBRARY})
target_compile_definitions(tokenmill_cli PRIVATE TOKENMILL_VERSION="${PROJECT_VERSION}")
set_source_files_properties(collect_env.cpp PROPERTIES COMPILE_DEFINITIONS
  TOKENMILL_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}, $<CONFIG>")

file(READ completion/tokenmill.bash bash_script)
file(READ completion/_tokenmill zsh_script)
file(READ completion/tokenmill.fish fish_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  completion/tokenmill.bash completion/_tokenmill completion/tokenmill.fish)
configure_file(completion/scripts.inc.in completion_scripts.inc @ONLY)
set_source_files_properties(completion/completion.cpp PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

add_executable(tokenmill main.cpp)
target_link_libraries(tokenmill PRIVATE tokenmill_cli)
add_dependencies(tokenmill tokenmill_grpc)
