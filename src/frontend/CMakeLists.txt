# The package's CMake file would also pull in its HTTP server and client.
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)

tokenmill_library(frontend
  SOURCES *.cpp
  PUBLIC tokenmill_base tokenmill_engine tokenmill_text
  PRIVATE tokenmill_hub tokenmill_media tokenmill_models ${PROMETHEUS_CORE_LIBRARY})
