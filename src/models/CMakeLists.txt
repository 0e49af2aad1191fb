tokenmill_library(models
  SOURCES config_overrides.cpp decoder.cpp llama.cpp max_length.cpp qwen.cpp registry.cpp
  PUBLIC tokenmill_backend tokenmill_layers)
