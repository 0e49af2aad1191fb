# The templates are compiled in, so that their names work wherever the program is. The installed
# copies are there to be read and adapted.
file(GLOB templates CONFIGURE_DEPENDS *.jinja)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${templates})

set(rows "")
foreach(path IN LISTS templates)
  get_filename_component(name ${path} NAME)
  file(READ ${path} text)
  string(APPEND rows "{\"${name}\", R\"jinja(${text})jinja\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtin_templates.inc CONTENT "@rows@" @ONLY)
target_include_directories(tokenmill_text PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
