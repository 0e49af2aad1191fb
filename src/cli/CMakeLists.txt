find_package(CURL 7.77 REQUIRED)

tokenmill_library(cli
  SOURCES arguments.cpp commands.cpp loading.cpp serve.cpp shutdown.cpp weight_cache.cpp
          bench/arrivals.cpp bench/bench.cpp bench/client.cpp bench/dataset.cpp
          bench/distribution.cpp bench/flags.cpp bench/latency.cpp bench/offline.cpp
          bench/output.cpp bench/random_prompts.cpp bench/reply.cpp bench/serve.cpp
          bench/serve_flags.cpp bench/serve_report.cpp bench/sharegpt.cpp bench/throughput.cpp
  PUBLIC tokenmill_base
  PRIVATE tokenmill_backend_weights tokenmill_engine tokenmill_frontend tokenmill_hub
          tokenmill_models tokenmill_options tokenmill_server CURL::libcurl)
target_compile_definitions(tokenmill_cli PRIVATE TOKENMILL_VERSION="${PROJECT_VERSION}")

add_executable(tokenmill main.cpp)
target_link_libraries(tokenmill PRIVATE tokenmill_cli)
