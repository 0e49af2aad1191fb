tokenmill_library(checkpoint
  SOURCES checkpoint.cpp config.cpp safetensors.cpp shard_index.cpp
  PUBLIC tokenmill_quant)

add_subdirectory(hub)
