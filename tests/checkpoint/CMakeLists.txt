tokenmill_test(checkpoint
  SOURCES checkpoint_test.cpp config_test.cpp
  LIBRARIES tokenmill_checkpoint)

add_subdirectory(hub)
