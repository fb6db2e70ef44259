# cmake -S examples/cmake -B build/axpy -Ddrydock_DIR="$(drydock cmake-dir)"
# cmake --build build/axpy && build/axpy/axpy
cmake_minimum_required(VERSION 3.20)
project(axpy LANGUAGES CXX)

set(GPUS sm_90 CACHE STRING "What to build the kernels for")
find_package(drydock REQUIRED)
drydock_add_kernels(kernels blas.py TARGETS ${GPUS})

add_executable(axpy main.cpp)
target_compile_features(axpy PRIVATE cxx_std_17)
target_link_libraries(axpy PRIVATE kernels ${CMAKE_DL_LIBS})
