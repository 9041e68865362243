find_package(GTest REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${sources})
target_link_libraries(unit_tests PRIVATE bitmill bitmill_internal GTest::gtest_main)
target_compile_definitions(unit_tests PRIVATE BITMILL_DEMO="${PROJECT_SOURCE_DIR}/demo")
add_test(NAME unit COMMAND unit_tests --gtest_brief=1)
