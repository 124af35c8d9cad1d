cmake_minimum_required(VERSION 3.24)
project(gramfit LANGUAGES CXX)

# The core is written on the vector types and 128-bit integers that GCC and Clang share.
if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "MSVC cannot compile gramfit: add \"C++ Clang tools for Windows\" in the "
                      "Visual Studio Installer, and then run: pip install . -Ccmake.args=-TClangCL")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(CheckCXXSymbolExists)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
execute_process(COMMAND "${Python_EXECUTABLE}" -m cmeel cmake
                OUTPUT_VARIABLE cmeel_prefix OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(Eigen3 CONFIG REQUIRED HINTS "${cmeel_prefix}")

# One whole module per instruction set: linked together, they would share Eigen's and the standard
# library's routines, and wide instructions could be reached on a processor without them.
set(default_sets baseline)
check_cxx_symbol_exists(__x86_64__ "" target_is_x86_64) # the target, which need not be the host
if(target_is_x86_64)
  set(default_sets avx512 avx2 baseline)
endif()
set(GRAMFIT_SETS "${default_sets}" CACHE STRING "Instruction sets to build")
set(GRAMFIT_FLAGS "" CACHE STRING "More flags for compiler and linker, such as -fsanitize=address")
if(target_is_x86_64) # few processors lack AVX2, so their module is not worth the time of -O3
  set(flags_baseline "$<$<CONFIG:Release>:-O2>")
endif()
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl -mavx512bw)
# Double-double needs every rounding to happen where it is written; base/arithmetic.cpp checks that.
set(common_flags -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wno-psabi)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # it warns of its own headers
  list(APPEND common_flags -Wno-maybe-uninitialized -Wno-uninitialized)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/gramfit/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)
# Each unit pays for Eigen's headers, but GCC's time and memory grow faster than a unit's length.
file(GLOB solver_sources cpp/gramfit/solve/*.cpp)
file(GLOB model_sources cpp/gramfit/model/*.cpp cpp/gramfit/iterate/*.cpp cpp/gramfit/many/*.cpp)
set_source_files_properties(${core_sources} PROPERTIES UNITY_GROUP sums)
set_source_files_properties(${solver_sources} PROPERTIES UNITY_GROUP solvers)
set_source_files_properties(${model_sources} PROPERTIES UNITY_GROUP models)
set_source_files_properties(${binding_sources} PROPERTIES UNITY_GROUP bindings)

foreach(set IN LISTS GRAMFIT_SETS)
  set(module _core_${set})
  pybind11_add_module(${module} NO_EXTRAS ${core_sources} ${binding_sources})
  set_target_properties(${module} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_include_directories(${module} PRIVATE cpp)
  target_compile_definitions(${module} PRIVATE GRAMFIT_MODULE=${module} EIGEN_FAST_MATH=0)
  set(flags ${flags_${set}} ${common_flags})
  if(CMAKE_CXX_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC") # clang-cl skips them without a prefix
    list(TRANSFORM flags PREPEND "/clang:")
  endif()
  target_compile_options(${module} PRIVATE ${flags} ${GRAMFIT_FLAGS})
  target_link_options(${module} PRIVATE ${GRAMFIT_FLAGS}
                      "$<$<PLATFORM_ID:Linux>:LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/bindings/exports.map>")
  target_link_libraries(${module} PRIVATE Eigen3::Eigen Threads::Threads)
  install(TARGETS ${module} DESTINATION gramfit)
endforeach()

Python_add_library(_cpu MODULE WITH_SOABI cpp/probe/cpu.cpp)
list(JOIN GRAMFIT_SETS " " built_sets)
target_compile_definitions(_cpu PRIVATE "GRAMFIT_SETS=\"${built_sets}\"")
install(TARGETS _cpu DESTINATION gramfit)
