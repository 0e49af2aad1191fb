tokenmill_test(checkpoint
  SOURCES checkpoint_test.cpp config_test.cpp
  LIBRARIES tokenmill_checkpoint)

if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/hub/CMakeLists.txt)
  add_subdirectory(hub)
endif()
