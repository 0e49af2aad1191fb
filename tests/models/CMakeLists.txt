tokenmill_test(models
  SOURCES *.cpp
  LIBRARIES tokenmill_models tokenmill_backend_cpu tokenmill_backend_reference)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS folders)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
