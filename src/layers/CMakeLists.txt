tokenmill_library(layers
  SOURCES *.cpp
  PUBLIC tokenmill_backend tokenmill_checkpoint)
