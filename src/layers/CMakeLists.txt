tokenmill_library(layers
  SOURCES attention.cpp gated_mlp.cpp rotary.cpp weight_loader.cpp
  PUBLIC tokenmill_backend tokenmill_checkpoint)
