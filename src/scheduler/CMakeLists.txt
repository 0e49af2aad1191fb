tokenmill_library(scheduler
  SOURCES *.cpp
  PUBLIC tokenmill_plan)
