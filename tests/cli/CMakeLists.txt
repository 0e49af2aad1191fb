tokenmill_test(cli
  SOURCES arrivals_test.cpp reply_test.cpp serve_test.cpp
  LIBRARIES tokenmill_cli)
