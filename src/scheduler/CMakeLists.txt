tokenmill_library(scheduler
  SOURCES page_pool.cpp prefix_index.cpp scheduler.cpp
  PUBLIC tokenmill_plan)
