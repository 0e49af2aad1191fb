if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/options/CMakeLists.txt)
  add_subdirectory(options)
endif()
