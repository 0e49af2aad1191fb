tokenmill_test(scheduler
  SOURCES page_pool_test.cpp scheduler_property_test.cpp scheduler_test.cpp simulation.cpp
  LIBRARIES tokenmill_scheduler)
