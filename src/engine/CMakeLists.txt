add_subdirectory(options)

find_package(Boost 1.81 REQUIRED)

tokenmill_library(engine
  SOURCES *.cpp drafting/*.cpp jobs/*.cpp ranks/*.cpp
  PUBLIC tokenmill_models tokenmill_parallel tokenmill_sampling tokenmill_scheduler
  PRIVATE Boost::headers tokenmill_backend_cpu tokenmill_options tokenmill_text)
set_source_files_properties(ranks/shared_options.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENMILL_VERSION="${PROJECT_VERSION}")
