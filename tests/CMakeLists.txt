find_package(GTest REQUIRED)
include_directories(${PROJECT_SOURCE_DIR})

# One test program a layer, from the directory of the same name.
foreach(layer policy approval ledger gateway)
  add_executable(${layer}_tests)
  holdpoint_sources(${layer}_tests ${CMAKE_CURRENT_SOURCE_DIR}/${layer})
  target_link_libraries(${layer}_tests PRIVATE holdpoint_${layer} GTest::gmock GTest::gtest_main)
  target_compile_options(${layer}_tests PRIVATE -O0)
  add_test(NAME ${layer} COMMAND ${layer}_tests --gtest_brief=1
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endforeach()

add_executable(holdpoint_load)
holdpoint_sources(holdpoint_load ${CMAKE_CURRENT_SOURCE_DIR}/bench)
target_link_libraries(holdpoint_load PRIVATE holdpoint_gateway)

# Only the fuzzer build has coverage feedback. In the address build this runs given inputs.
if(HOLDPOINT_SANITIZER MATCHES "^(fuzzer|address)$")
  add_executable(fuzz fuzz/main.cpp)
  holdpoint_sources(fuzz ${CMAKE_CURRENT_SOURCE_DIR}/fuzz)
  target_link_libraries(fuzz PRIVATE holdpoint_http holdpoint_formats)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
