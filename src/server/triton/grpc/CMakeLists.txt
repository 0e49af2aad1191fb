find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_package(nlohmann_json REQUIRED)

# Generated at once, because clang-tidy needs the headers without a build.
file(GLOB schemas CONFIGURE_DEPENDS *.proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${schemas})
set(fresh ${CMAKE_CURRENT_BINARY_DIR}/fresh)
file(REMOVE_RECURSE ${fresh})
file(MAKE_DIRECTORY ${fresh})
execute_process(
  COMMAND ${Protobuf_PROTOC_EXECUTABLE} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${fresh} ${schemas}
  COMMAND_ERROR_IS_FATAL ANY)
file(GLOB generated RELATIVE ${fresh} ${fresh}/*)
foreach(name IN LISTS generated)
  file(COPY_FILE ${fresh}/${name} ${CMAKE_CURRENT_BINARY_DIR}/${name} ONLY_IF_DIFFERENT)
endforeach()
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
# That code is not ours to mend. clang-tidy insists on one check.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/.clang-tidy "Checks: '-*,misc-unused-alias-decls'\n")
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS -w)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tokenmill_grpc MODULE ${sources} ${generated})
target_include_directories(tokenmill_grpc PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tokenmill_grpc SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tokenmill_grpc
  PRIVATE PkgConfig::GRPC protobuf::libprotobuf nlohmann_json::nlohmann_json)
target_link_options(tokenmill_grpc PRIVATE LINKER:--as-needed)
if(NOT TOKENMILL_SANITIZERS)
  target_link_options(tokenmill_grpc PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(tokenmill_grpc PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${TOKENMILL_MODULE_DIR})
