tokenmill_test(server
  SOURCES *.cpp
  LIBRARIES tokenmill_server)
add_subdirectory(triton)
