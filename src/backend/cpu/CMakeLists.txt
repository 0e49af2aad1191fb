tokenmill_library(backend_cpu
  SOURCES attention.cpp attention_plan.cpp cpu_backend.cpp instruction_sets.cpp linear.cpp
          packed_matrix.cpp paged_cache.cpp
  PUBLIC tokenmill_backend tokenmill_backend_weights)

# Compiles the kernels in namespace cpu::NAME. instruction_sets.cpp checks for the same features.
function(add_kernels name lanes)
  add_library(kernels_${name} OBJECT
    kernels/attention.cpp kernels/heads.cpp kernels/kernel_set.cpp kernels/linear.cpp)
  target_link_libraries(kernels_${name} PRIVATE tokenmill_quant)
  target_compile_definitions(kernels_${name} PRIVATE TOKENMILL_ISA=${name} TOKENMILL_LANES=${lanes})
  target_compile_options(kernels_${name} PRIVATE -O2 -fno-math-errno -Wno-psabi ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC 12 warns inside its own AVX-512 intrinsics.
    target_compile_options(kernels_${name} PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  target_sources(tokenmill_backend_cpu PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
  set_property(GLOBAL APPEND PROPERTY TOKENMILL_KERNEL_SETS ${name})
endfunction()

add_kernels(portable 8 -DTOKENMILL_PLAIN_LOOPS)
# This one is for testing; fully optimized, it would take minutes to compile.
add_kernels(portable16 16 -DTOKENMILL_PLAIN_LOOPS -O1 -fno-inline)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c -mtune=haswell)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  add_kernels(avx2 8 ${avx2})
  add_kernels(avx512 16 ${avx512})
  add_kernels(avx512_vnni 16 ${avx512} -mavx512vnni)
  add_kernels(avx512_bf16 16 ${avx512} -mavx512vnni -mavx512vbmi -mavx512bf16)
endif()
