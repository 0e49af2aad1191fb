add_subdirectory(options)

find_package(Boost 1.81 REQUIRED)

tokenmill_library(engine
  SOURCES engine.cpp engine_factory.cpp engine_loop.cpp generation.cpp kv_budget.cpp
          local_worker.cpp precision.cpp step_pacer.cpp
          drafting/copy_finder.cpp drafting/cost_curve.cpp drafting/length_policy.cpp
          drafting/model_drafter.cpp drafting/ngram_drafter.cpp drafting/speculator.cpp
  PUBLIC tokenmill_models tokenmill_sampling tokenmill_scheduler
  PRIVATE Boost::headers tokenmill_backend_cpu)
