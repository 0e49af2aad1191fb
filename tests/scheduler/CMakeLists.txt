tokenmill_test(scheduler
  SOURCES *.cpp
  LIBRARIES tokenmill_scheduler)
