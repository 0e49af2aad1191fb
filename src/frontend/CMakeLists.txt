# The package's CMake file would also pull in its HTTP server and client.
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)

tokenmill_library(frontend
  SOURCES admission.cpp choice_decoder.cpp context_window.cpp
          generation_defaults.cpp generation_request.cpp json_fields.cpp messages.cpp metrics.cpp
          prompter.cpp request_bounds.cpp running_request.cpp served_model.cpp statistics_log.cpp
          worker_pool.cpp
  PUBLIC tokenmill_base tokenmill_engine tokenmill_text
  PRIVATE ${PROMETHEUS_CORE_LIBRARY})
