# The Python package's native half. For the C library alone, build runtime/.
cmake_minimum_required(VERSION 3.18)
project(drydock_python LANGUAGES C)

include(CheckIPOSupported)
check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
add_subdirectory(runtime)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS runtime/python/*.c)
Python_add_library(_native MODULE WITH_SOABI ${sources} runtime/src/drydock.c runtime/src/tools.c)
set_target_properties(_native PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
target_include_directories(_native PRIVATE runtime/include)
target_compile_options(_native PRIVATE -Wall -Wextra $<$<BOOL:${DRYDOCK_WERROR}>:-Werror>)
# Its copy of the runtime is hidden, so it never binds to another in the process, and calls to it can be inlined.
target_compile_definitions(_native PRIVATE DRYDOCK_API=)
find_package(Threads REQUIRED)
target_link_libraries(_native PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

install(TARGETS _native DESTINATION drydock)
install(TARGETS drydock DESTINATION drydock/runtime/lib)
install(DIRECTORY runtime/include runtime/python runtime/src DESTINATION drydock/runtime)
# So that find_package(drydock) needs no hint while the environment is active.
install(FILES src/drydock/cmake/drydockConfig.cmake DESTINATION "${SKBUILD_DATA_DIR}/share/cmake/drydock")
install(FILES rust/Cargo.toml rust/build.rs rust/rustfmt.toml DESTINATION drydock/rust)
install(DIRECTORY rust/src DESTINATION drydock/rust)
