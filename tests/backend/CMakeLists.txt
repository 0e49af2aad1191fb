tokenmill_test(backend
  SOURCES *.cpp
  LIBRARIES tokenmill_backend_cpu tokenmill_backend_reference)

if(CMAKE_BUILD_TYPE STREQUAL Release)
  get_property(kernel_sets GLOBAL PROPERTY TOKENMILL_KERNEL_SETS)
  list(FILTER kernel_sets EXCLUDE REGEX portable)
  foreach(name IN LISTS kernel_sets)
    add_test(NAME kernel_symbols_${name}
             COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${name}
                     "-DOBJECTS=$<TARGET_OBJECTS:kernels_${name}>"
                     -P ${CMAKE_CURRENT_SOURCE_DIR}/kernel_symbols.cmake)
  endforeach()
endif()
