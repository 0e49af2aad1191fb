add_library(tokenmill_backend INTERFACE)
target_link_libraries(tokenmill_backend INTERFACE tokenmill_plan tokenmill_quant)

foreach(backend reference cpu)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${backend}/CMakeLists.txt)
    add_subdirectory(${backend})
  endif()
endforeach()
