# Every instruction set's objects, for the library that holds the CPU back end.
add_library(tokenmill_cpu_kernels INTERFACE)

# Compiles the kernels in namespace cpu::NAME. instruction_sets.cpp checks for the same features.
function(add_kernels name lanes)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(kernels_${name} OBJECT ${sources})
  target_include_directories(kernels_${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
  target_compile_definitions(kernels_${name} PRIVATE TOKENMILL_ISA=${name} TOKENMILL_LANES=${lanes})
  target_compile_options(kernels_${name} PRIVATE -O2 -fno-math-errno -Wno-psabi ${ARGN})
  if(TOKENMILL_SANITIZERS)
    # Instrumented and unrolled, one file would take minutes to compile.
    target_compile_options(kernels_${name} PRIVATE -O1 -g1 -fno-inline)
  endif()
  target_sources(tokenmill_cpu_kernels INTERFACE $<TARGET_OBJECTS:kernels_${name}>)
  set_property(GLOBAL APPEND PROPERTY TOKENMILL_KERNEL_SETS ${name})
endfunction()

add_kernels(portable 8 -DTOKENMILL_PLAIN_LOOPS)
# This one is for testing; fully optimized, it would take minutes to compile.
add_kernels(portable16 16 -DTOKENMILL_PLAIN_LOOPS -O1 -fno-inline)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c -mtune=haswell)
  # GCC 12 warns inside its own AVX-512 intrinsics.
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl
      $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized> $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_kernels(avx2 8 ${avx2})
  add_kernels(avx512 16 ${avx512})
  add_kernels(avx512_vnni 16 ${avx512} -mavx512vnni)
  add_kernels(avx512_bf16 16 ${avx512} -mavx512vnni -mavx512vbmi -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon 4 -march=armv8.2-a+dotprod)
  add_kernels(neon_i8mm 4 -march=armv8.2-a+dotprod+i8mm)
endif()
