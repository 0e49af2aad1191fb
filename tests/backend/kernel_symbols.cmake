# Fails if kernels define a function outside their namespace. The linker could give that copy to
# code that runs on a CPU without these instructions.
execute_process(COMMAND ${NM} --demangle --defined-only --extern-only ${OBJECTS}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]*" functions "${symbols}")
if(NOT functions)
  message(FATAL_ERROR "no functions found in ${OBJECTS}")
endif()
list(FILTER functions EXCLUDE REGEX "tokenmill::cpu::${ISA}::")
if(functions)
  message(FATAL_ERROR "${ISA} code outside its namespace: ${functions}")
endif()
