tokenmill_test(sampling
  SOURCES *.cpp
  LIBRARIES tokenmill_sampling)
