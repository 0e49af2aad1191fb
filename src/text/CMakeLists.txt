tokenmill_library(text
  SOURCES *.cpp parsers/*.cpp
  PUBLIC tokenmill_base tokenmill_plan
  PRIVATE tokenmill_bridge)
