find_package(CURL 7.77 REQUIRED)

tokenmill_library(cli
  SOURCES *.cpp bench/*.cpp
  PUBLIC tokenmill_base
  PRIVATE tokenmill_backend_weights tokenmill_engine tokenmill_frontend tokenmill_hub
          tokenmill_models tokenmill_options tokenmill_server CURL::libcurl)
target_compile_definitions(tokenmill_cli PRIVATE TOKENMILL_VERSION="${PROJECT_VERSION}")

add_executable(tokenmill main.cpp)
target_link_libraries(tokenmill PRIVATE tokenmill_cli)
