tokenmill_library(text
  SOURCES *.cpp parsers/*.cpp
  PUBLIC tokenmill_base tokenmill_plan
  PRIVATE tokenmill_bridge)

add_subdirectory(${PROJECT_SOURCE_DIR}/templates ${PROJECT_BINARY_DIR}/templates)
