cmake_minimum_required(VERSION 3.25)

file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(bitmill VERSION ${version} LANGUAGES CXX)

option(BITMILL_CLI "Build the bitmill command" ON)
option(BITMILL_PYTHON "Build the Python module" OFF)
option(BITMILL_TESTS "Build the tests" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The same bits everywhere: a * b + c never turns into a fused multiply-add, and integers wrap.
add_compile_options(-ffp-contract=off -fwrapv)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -Wno-type-limits)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
add_subdirectory(src)

if(BITMILL_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
