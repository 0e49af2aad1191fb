# Where the program finds the libraries that it loads on demand, from the folder above its own.
set(TOKENMILL_MODULE_DIR lib/tokenmill)

# tokenmill_library(NAME SOURCES PATTERN... PUBLIC ... PRIVATE ...) defines tokenmill_NAME.
function(tokenmill_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  list(FILTER sources EXCLUDE REGEX "/main[.]cpp$")
  add_library(tokenmill_${name} STATIC ${sources})
  target_include_directories(tokenmill_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tokenmill_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# tokenmill_test(NAME SOURCES PATTERN... LIBRARIES ...) defines the GoogleTest program NAME_test.
# It runs in the project's root, so fixtures are at tests/fixtures.
function(tokenmill_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Test bodies compile several times faster unoptimized; the code under test is not affected.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main
                                             ${RAPIDCHECK_LIBRARY})
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 900)
endfunction()
