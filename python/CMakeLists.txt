find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# All that needs no Python headers, and so compiles once for every version of Python.
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
list(FILTER sources EXCLUDE REGEX "/module[.]cpp$")
tokenmill_library(in_process
  SOURCES ${sources}
  PUBLIC tokenmill_frontend
  PRIVATE tokenmill_hub tokenmill_options)
target_include_directories(tokenmill_in_process PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})

nanobind_add_module(tokenmill_python NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE native/module.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_compile_definitions(tokenmill_python PRIVATE TOKENMILL_VERSION="${PROJECT_VERSION}")
target_link_libraries(tokenmill_python PRIVATE tokenmill_in_process)
# The Rust libraries' symbols must not meet those of Python's own `tokenizers`.
target_link_options(tokenmill_python PRIVATE LINKER:--exclude-libs,ALL)

# With this build folder on its path, Python imports the package without installing it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tokenmill)
set_target_properties(tokenmill_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS tokenmill/*.py tokenmill/*.pyi tokenmill/py.typed)
foreach(path IN LISTS files)
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()

install(TARGETS tokenmill_python LIBRARY DESTINATION tokenmill COMPONENT python EXCLUDE_FROM_ALL)
