tokenmill_test(base
  SOURCES resources_test.cpp
  LIBRARIES tokenmill_base)
