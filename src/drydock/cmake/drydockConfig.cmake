# find_package(drydock) gives:
#
#   drydock_add_kernels(<target> <script> [TARGETS <gpu>...] [NAME <name>] [KEEP_STAGES]
#                       [OPTIONS <flag of drydock build>...] [ARGS <script argument>...] [DEPENDS <file>...])
#
# It builds the script and exports it to C as <name>.h. If <target> exists the kernels are linked into it; otherwise it
# becomes a static library of them.
#
#   TARGETS      As --target. By default the GPU present, or else sm_90.
#   NAME         The header's name and the functions' prefix. By default the script's name, so give another if that
#                would hide a standard header, as math.py would.
#   KEEP_STAGES  Embeds the sources and compiler stages too.
#   OPTIONS      More flags for drydock build, such as --exact-only.
#   ARGS         The script's own arguments. It runs in the current source folder.
#   DEPENDS      Other files that the script reads. With Make or Ninja, the modules that it imports are found for you.
#
# Set drydock_EXECUTABLE to choose among installations.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(drydock_FOUND FALSE)
  set(drydock_NOT_FOUND_MESSAGE "Drydock needs CMake 3.20 or later, for DEPFILE.")
  return()
endif()

# This file lies in PREFIX/lib/pythonX.Y/site-packages/drydock/cmake, or in PREFIX/share/cmake/drydock.
if(CMAKE_CURRENT_LIST_DIR MATCHES "^(.*)/(lib[^/]*/[^/]+/[^/]+-packages/drydock/cmake|share/cmake/drydock)$")
  find_program(drydock_EXECUTABLE drydock PATHS "${CMAKE_MATCH_1}/bin" NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
endif()
find_program(drydock_EXECUTABLE drydock NO_CMAKE_FIND_ROOT_PATH)
if(NOT drydock_EXECUTABLE)
  set(drydock_FOUND FALSE)
  set(drydock_NOT_FOUND_MESSAGE "The drydock command was not found. Put it on PATH, or set drydock_EXECUTABLE.")
  return()
endif()

if(NOT CMAKE_C_COMPILER_LOADED)
  enable_language(C)
endif()

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

function(drydock_add_kernels target script)
  cmake_parse_arguments(PARSE_ARGV 2 given "KEEP_STAGES" "NAME" "TARGETS;OPTIONS;ARGS;DEPENDS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "drydock_add_kernels does not take ${given_UNPARSED_ARGUMENTS}. Name GPUs after TARGETS.")
  endif()
  get_filename_component(script "${script}" ABSOLUTE)
  if(DEFINED given_NAME)
    set(name "${given_NAME}")
  else()
    get_filename_component(name "${script}" NAME_WLE)
    string(REGEX REPLACE "[^A-Za-z0-9_]" "_" name "${name}")
    if(NOT name MATCHES "^[A-Za-z]")
      set(name "x${name}")
    endif()
  endif()

  set(library "${target}")
  if(TARGET "${target}")
    set(library "drydock_${target}_${name}")
    # Unlike target_link_libraries, this suits a target that uses either of its signatures.
    set_property(TARGET "${target}" APPEND PROPERTY LINK_LIBRARIES "${library}")
    get_target_property(type "${target}" TYPE)
    if(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
      set_property(TARGET "${target}" APPEND PROPERTY INTERFACE_LINK_LIBRARIES "$<LINK_ONLY:${library}>")
    endif()
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${library}.drydock")
  set(bundle "${folder}/${name}.dock")
  file(MAKE_DIRECTORY "${folder}")
  list(TRANSFORM given_TARGETS PREPEND "--target=")
  # For Make, CMake adds each depfile to all the earlier ones, so a module that was deleted would rebuild it for ever.
  set(earlier_imports "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${library}.dir/compiler_depend.internal")
  add_custom_command(
    OUTPUT "${bundle}"
    COMMAND "${drydock_EXECUTABLE}" build "${script}" -o "${bundle}" --depfile "${bundle}.d" ${given_TARGETS}
            ${given_OPTIONS} -- ${given_ARGS}
    COMMAND "${CMAKE_COMMAND}" -E rm -f "${earlier_imports}"
    DEPENDS "${script}" "${drydock_EXECUTABLE}" ${given_DEPENDS}
    DEPFILE "${bundle}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Building the kernels of ${script}"
    VERBATIM)

  # An export leaves unchanged files alone, so an edit that gives the same bundle compiles nothing.
  set(sources "${folder}/${name}.c" "${folder}/drydock_runtime.c")
  set(stages "")
  if(given_KEEP_STAGES)
    set(stages --keep-stages)
  endif()
  add_custom_command(
    OUTPUT "${bundle}.exported"
    BYPRODUCTS ${sources} "${folder}/${name}.h" "${folder}/${name}.c.dock" "${folder}/drydock.h"
    COMMAND "${drydock_EXECUTABLE}" export "${bundle}" --to c -o "${folder}" --name "${name}" ${stages}
    COMMAND "${CMAKE_COMMAND}" -E touch "${bundle}.exported"
    DEPENDS "${bundle}"
    COMMENT "Exporting ${name} to C"
    VERBATIM)

  find_package(Threads REQUIRED)
  add_library("${library}" STATIC "${bundle}.exported" ${sources})
  set_target_properties("${library}" PROPERTIES C_STANDARD 11 POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_compile_definitions("${library}" PRIVATE "DRYDOCK_BUNDLE_FILE=\"${folder}/${name}.c.dock\"")
  target_include_directories("${library}" INTERFACE "${folder}")
  target_link_libraries("${library}" PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

cmake_policy(POP)
