tokenmill_test(server
  SOURCES server_test.cpp transport_test.cpp
  LIBRARIES tokenmill_server)
