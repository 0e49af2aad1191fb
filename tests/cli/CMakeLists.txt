tokenmill_test(cli
  SOURCES serve_test.cpp
  LIBRARIES tokenmill_cli)
