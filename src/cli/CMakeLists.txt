tokenmill_library(cli
  SOURCES arguments.cpp commands.cpp loading.cpp serve.cpp shutdown.cpp weight_cache.cpp
  PUBLIC tokenmill_base
  PRIVATE tokenmill_backend_weights tokenmill_engine tokenmill_frontend tokenmill_hub tokenmill_models tokenmill_options
          tokenmill_server)
target_compile_definitions(tokenmill_cli PRIVATE TOKENMILL_VERSION="${PROJECT_VERSION}")

add_executable(tokenmill main.cpp)
target_link_libraries(tokenmill PRIVATE tokenmill_cli)
