tokenmill_test(base
  SOURCES *.cpp
  LIBRARIES tokenmill_base)
