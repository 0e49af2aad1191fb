find_package(CURL 7.77 REQUIRED)
find_library(EDIT_LIBRARY edit REQUIRED)

tokenmill_library(cli
  SOURCES *.cpp batch/*.cpp bench/*.cpp client/*.cpp
  PUBLIC tokenmill_base
  PRIVATE tokenmill_backend_weights tokenmill_engine tokenmill_frontend tokenmill_hub
          tokenmill_models tokenmill_options tokenmill_server CURL::libcurl ${EDIT_LIBRARY})
target_compile_definitions(tokenmill_cli PRIVATE TOKENMILL_VERSION="${PROJECT_VERSION}")

add_executable(tokenmill main.cpp)
target_link_libraries(tokenmill PRIVATE tokenmill_cli)
