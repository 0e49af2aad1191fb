add_subdirectory(drafting)
add_subdirectory(jobs)
add_subdirectory(options)

tokenmill_test(engine
  SOURCES engine_loop_test.cpp engine_test.cpp kv_budget_test.cpp step_pacer_test.cpp
  LIBRARIES tokenmill_engine)

tokenmill_test(engine_models
  SOURCES bit_identity_test.cpp engine_factory_test.cpp
  LIBRARIES tokenmill_engine tokenmill_backend_cpu)
