tokenmill_library(checkpoint
  SOURCES checkpoint.cpp config.cpp safetensors.cpp
  PUBLIC tokenmill_quant)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/hub/CMakeLists.txt)
  add_subdirectory(hub)
endif()
