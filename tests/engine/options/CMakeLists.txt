tokenmill_test(options
  SOURCES *.cpp
  LIBRARIES tokenmill_options)
