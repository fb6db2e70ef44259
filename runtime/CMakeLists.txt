cmake_minimum_required(VERSION 3.18)
project(drydock_runtime LANGUAGES C)

option(DRYDOCK_WERROR "Make warnings errors" OFF)
find_package(Threads REQUIRED)

add_library(drydock_objects OBJECT src/drydock.c src/tools.c)
set_target_properties(drydock_objects PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
target_include_directories(drydock_objects PUBLIC include)
target_compile_options(drydock_objects PRIVATE -Wall -Wextra -Wpedantic $<$<BOOL:${DRYDOCK_WERROR}>:-Werror>)
target_link_libraries(drydock_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

add_library(drydock SHARED)
target_link_libraries(drydock PUBLIC drydock_objects)
