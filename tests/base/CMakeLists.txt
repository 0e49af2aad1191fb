tokenmill_test(base
  SOURCES files_test.cpp json_test.cpp resources_test.cpp thread_pool_test.cpp
  LIBRARIES tokenmill_base)
