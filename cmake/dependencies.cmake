# The system's libraries come first. Those of the runtime are downloaded, at the oldest supported
# version, if they are missing.
include(FetchContent)

# Defines deps::NAME for a library of which only the headers are used.
function(header_library name header repository tag folder)
  find_path(${name}_INCLUDE_DIR ${header})
  set(headers "${${name}_INCLUDE_DIR}")
  if(NOT headers)
    message(STATUS "${header} not found: downloading ${repository} ${tag}")
    # A SOURCE_SUBDIR without a CMakeLists.txt keeps the library's own build out of ours.
    FetchContent_Declare(${name}
      URL https://github.com/${repository}/archive/refs/tags/${tag}.tar.gz
      SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(headers "${${name}_SOURCE_DIR}/${folder}")
  endif()
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE "${headers}")
endfunction()

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
header_library(highway hwy/highway.h google/highway 1.0.3 .)
header_library(flatbuffers flatbuffers/flatbuffers.h google/flatbuffers v2.0.8 include)
target_compile_definitions(deps::flatbuffers INTERFACE FLATBUFFERS_LOCALE_INDEPENDENT=0)  # Or it needs its library.
header_library(json nlohmann/json.hpp nlohmann/json v3.11.2 include)
header_library(opencl CL/cl.h KhronosGroup/OpenCL-Headers v2023.02.06 .)
header_library(protozero protozero/pbf_reader.hpp mapbox/protozero v1.7.1 include)
FetchContent_Declare(fmt
  URL https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
  FIND_PACKAGE_ARGS 9.1 GLOBAL)
FetchContent_Declare(pugixml
  URL https://github.com/zeux/pugixml/archive/refs/tags/v1.13.tar.gz
  FIND_PACKAGE_ARGS 1.13 GLOBAL)
FetchContent_MakeAvailable(fmt pugixml)

if(BITMILL_CLI)
  find_package(PkgConfig)
  if(PkgConfig_FOUND)
    pkg_check_modules(codecs IMPORTED_TARGET GLOBAL
      nettle libturbojpeg libpng libexif libzip yaml-cpp)
  endif()
  if(codecs_FOUND)
    header_library(cli11 CLI/CLI.hpp CLIUtils/CLI11 v2.1.2 include)
  else()
    message(WARNING "The bitmill command is left out: it needs pkg-config, libturbojpeg, libpng, "
                    "libexif, libzip, nettle and yaml-cpp. On Debian, `make setup` installs them.")
    set(BITMILL_CLI OFF)
  endif()
endif()
