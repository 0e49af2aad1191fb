tokenmill_test(options
  SOURCES command_line_test.cpp config_file_test.cpp speculative_config_test.cpp table_test.cpp
  LIBRARIES tokenmill_options)
