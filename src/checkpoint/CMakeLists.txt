tokenmill_library(checkpoint
  SOURCES *.cpp gguf/*.cpp pickle/*.cpp quantized/*.cpp
  PUBLIC tokenmill_quant)

add_subdirectory(hub)
