tokenmill_test(checkpoint
  SOURCES *.cpp
  LIBRARIES tokenmill_checkpoint)

add_subdirectory(hub)
add_subdirectory(gguf)
