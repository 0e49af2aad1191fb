tokenmill_test(cli
  SOURCES *.cpp
  LIBRARIES tokenmill_cli tokenmill_text)
