# What all of bitmill's own code is compiled with.
add_library(bitmill_internal INTERFACE)
target_include_directories(bitmill_internal INTERFACE . ../include)
target_link_libraries(bitmill_internal INTERFACE fmt::fmt)

file(GLOB sources CONFIGURE_DEPENDS
  core/*.cpp graph/*.cpp ops/*.cpp cost/*.cpp formats/*.cpp formats/*/*.cpp rewrite/*.cpp fuse/*.cpp
  quantize/*.cpp plan/*.cpp cpu/*.cpp gpu/*.cpp runtime/*.cpp)
add_library(bitmill STATIC ${sources})
add_library(bitmill::bitmill ALIAS bitmill)
target_include_directories(bitmill PUBLIC ../include)
target_compile_features(bitmill PUBLIC cxx_std_20)
target_link_libraries(bitmill PRIVATE bitmill_internal deps::flatbuffers deps::json deps::protozero
  deps::opencl pugixml::pugixml Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
set_source_files_properties(runtime/model.cpp PROPERTIES
  COMPILE_DEFINITIONS BITMILL_VERSION="${PROJECT_VERSION}")

# Compiles the kernels for one instruction set. They are optimised in every build type, since they
# rely on inlining to keep wide instructions out of shared functions.
function(add_kernels isa source)
  add_library(kernels_${isa} OBJECT cpu/kernels/${source})
  target_compile_definitions(kernels_${isa} PRIVATE BITMILL_TARGET=${isa} BITMILL_TARGET_NAME="${isa}")
  target_compile_options(kernels_${isa} PRIVATE -O2 -fno-math-errno ${ARGN})
  target_link_libraries(kernels_${isa} PRIVATE bitmill_internal deps::highway)
  target_sources(bitmill PRIVATE $<TARGET_OBJECTS:kernels_${isa}>)
endfunction()

add_kernels(scalar table.cpp -DBITMILL_SCALAR)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -fno-wrapv -mavx2 -mfma -mbmi -mbmi2 -mtune=skylake)
  set(avx512 ${avx2} -mavx512f -mavx512vl -mavx512bw -mavx512dq)
  add_kernels(avx2 table.cpp ${avx2})
  add_kernels(avx512 table.cpp ${avx512})
  add_kernels(avx2_vnni quads.cpp ${avx2} -mavxvnni)
  add_kernels(avx512_vnni quads.cpp ${avx512} -mavx512vnni)
  add_kernels(avx2_bits bits.cpp ${avx2})
  add_kernels(avx512_bits bits.cpp ${avx512} -mavx512vbmi)
endif()

if(NOT SKBUILD)
  add_library(cvm_runtime SHARED cvm_api/c_api.cpp)
  set_target_properties(cvm_runtime PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  target_link_libraries(cvm_runtime PRIVATE bitmill bitmill_internal)
  install(TARGETS cvm_runtime)
  install(DIRECTORY ../include/cvm TYPE INCLUDE)
endif()

if(BITMILL_CLI)
  file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
  add_executable(bitmill_command ${sources})
  set_target_properties(bitmill_command PROPERTIES
    OUTPUT_NAME bitmill RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
  target_link_libraries(bitmill_command PRIVATE
    bitmill bitmill_internal deps::cli11 deps::json PkgConfig::codecs)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cli/page.html)
  file(READ cli/page.html page)
  file(CONFIGURE OUTPUT generated/page_template.h @ONLY
    CONTENT "inline constexpr char kPageTemplate[] = R\"html(@page@)html\";\n")
  target_include_directories(bitmill_command PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
  if(SKBUILD)
    set(CMAKE_INSTALL_BINDIR "${SKBUILD_SCRIPTS_DIR}")
  endif()
  install(TARGETS bitmill_command)
endif()

if(BITMILL_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_core NB_SUPPRESS_WARNINGS python/module.cpp)
  target_link_libraries(_core PRIVATE bitmill bitmill_internal)
  install(TARGETS _core DESTINATION bitmill)

  # The build folder holds an importable package too.
  set(package "${PROJECT_BINARY_DIR}/python/bitmill")
  set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}")
  foreach(file __init__.py onnx_backend.py)
    configure_file(../python/bitmill/${file} "${package}/${file}" COPYONLY)
  endforeach()
endif()
