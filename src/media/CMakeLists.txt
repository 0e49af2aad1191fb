tokenmill_library(media
  SOURCES *.cpp
  PUBLIC tokenmill_base
  PRIVATE tokenmill_bridge tokenmill_hub)
