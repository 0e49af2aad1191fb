tokenmill_library(text
  SOURCES *.cpp parsers/*.cpp
  PUBLIC tokenmill_base tokenmill_plan
  PRIVATE tokenmill_bridge tokenmill_checkpoint)

add_subdirectory(${PROJECT_SOURCE_DIR}/templates ${PROJECT_BINARY_DIR}/templates)
