tokenmill_test(server
  SOURCES *.cpp
  LIBRARIES tokenmill_server)
