add_subdirectory(options)

tokenmill_library(engine
  SOURCES engine.cpp engine_factory.cpp engine_loop.cpp generation.cpp kv_budget.cpp
          local_worker.cpp precision.cpp step_pacer.cpp
  PUBLIC tokenmill_models tokenmill_sampling tokenmill_scheduler
  PRIVATE tokenmill_backend_cpu)
