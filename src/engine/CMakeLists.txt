add_subdirectory(options)

find_package(Boost 1.81 REQUIRED)

tokenmill_library(engine
  SOURCES *.cpp drafting/*.cpp jobs/*.cpp
  PUBLIC tokenmill_models tokenmill_sampling tokenmill_scheduler
  PRIVATE Boost::headers tokenmill_backend_cpu tokenmill_text)
