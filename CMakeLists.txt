cmake_minimum_required(VERSION 4.4)
project(holdpoint VERSION 0.3.0 LANGUAGES CXX)

option(HOLDPOINT_TESTS "Build the unit tests" OFF)
set(HOLDPOINT_SANITIZER "" CACHE STRING "address (with undefined), thread, fuzzer (with address), or nothing")
option(CMAKE_UNITY_BUILD "Compile each directory as one unit; turn off for quick rebuilds" ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "GCC 16 or later is required, but ${CMAKE_CXX_COMPILER} is version "
                      "${CMAKE_CXX_COMPILER_VERSION}. Set CXX, and configure a new build directory.")
endif()

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# The compiler's runtime may be in a directory that the dynamic loader does not search.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
                OUTPUT_VARIABLE compiler_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  cmake_path(GET compiler_runtime PARENT_PATH CMAKE_BUILD_RPATH)
endif()

find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json url)
find_package(OpenSSL 3 REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_path(cli11_headers CLI/App.hpp REQUIRED)
find_path(pegtl_headers tao/pegtl.hpp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(policy_needs REQUIRED IMPORTED_TARGET
  yaml-cpp libutf8proc re2 zlib libzstd libbrotlidec)
pkg_check_modules(ledger_needs REQUIRED IMPORTED_TARGET sqlite3 libpq)
pkg_check_modules(gateway_needs REQUIRED IMPORTED_TARGET cjose)

# Designated initializers that leave members at their defaults are the house style.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC takes each source of a unity build for a header.
  add_compile_options(-Wno-subobject-linkage)
endif()
# Beast 1.81 asserts wrongly on valid input; our own invariants use HOLDPOINT_CHECK.
add_compile_definitions(BOOST_DISABLE_ASSERTS)
# Dereferencing a std::expected that holds an error then aborts, and is not undefined.
add_compile_definitions(_GLIBCXX_ASSERTIONS)

if(HOLDPOINT_SANITIZER)
  string(REPLACE fuzzer fuzzer-no-link,address sanitizers ${HOLDPOINT_SANITIZER})
  string(REPLACE address address,undefined sanitizers ${sanitizers})
  add_compile_options(-O0 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${sanitizers})
endif()

# Adds every source under a directory. Each subdirectory is one unit of the unity build.
function(holdpoint_sources target directory)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${directory}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main\\.cpp$|node_modules/)")
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH parent)
    cmake_path(GET parent FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  # Precompiled headers halve the sanitizer builds. The release build has none, so it finds a
  # missing include.
  if(HOLDPOINT_SANITIZER AND target STREQUAL holdpoint_policy)
    target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <deque> <expected> <filesystem>
      <functional> <future> <map> <memory> <ranges> <set> <unordered_map> <boost/json/value.hpp>
      <boost/unordered/unordered_flat_map.hpp> <boost/url/url_view.hpp> <fmt/format.h> <re2/re2.h>)
  elseif(HOLDPOINT_SANITIZER)
    target_precompile_headers(${target} REUSE_FROM holdpoint_policy)
  endif()
endfunction()

# holdpoint_layer(NAME DIRECTORIES directory... [USES layer...] [LIBRARIES library...])
# The library holdpoint_NAME. Its include path has links to its own directories and to those of the
# layers that it uses, so including a header of any other layer does not compile.
function(holdpoint_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "DIRECTORIES;USES;LIBRARIES")
  set(include_root ${PROJECT_BINARY_DIR}/include/${name})
  add_library(holdpoint_${name} STATIC)
  foreach(directory IN LISTS layer_DIRECTORIES)
    holdpoint_sources(holdpoint_${name} ${PROJECT_SOURCE_DIR}/${directory})
    cmake_path(GET directory PARENT_PATH parent)
    file(MAKE_DIRECTORY ${include_root}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${directory} ${include_root}/${directory} SYMBOLIC)
  endforeach()
  list(TRANSFORM layer_USES PREPEND holdpoint_)
  target_include_directories(holdpoint_${name} PUBLIC ${include_root})
  target_link_libraries(holdpoint_${name} PUBLIC ${layer_USES} ${layer_LIBRARIES})
endfunction()

holdpoint_layer(policy DIRECTORIES policy
  LIBRARIES Boost::json Boost::url OpenSSL::Crypto fmt::fmt PkgConfig::policy_needs)
holdpoint_layer(approval DIRECTORIES approval USES policy)
holdpoint_layer(ledger DIRECTORIES ledger USES approval
  LIBRARIES Threads::Threads PkgConfig::ledger_needs)
holdpoint_layer(net DIRECTORIES gateway/telemetry gateway/net USES policy
  LIBRARIES Threads::Threads OpenSSL::SSL)
holdpoint_layer(http DIRECTORIES gateway/http gateway/http1 USES net)
holdpoint_layer(formats DIRECTORIES gateway/protocols gateway/secret_masking gateway/approval_text
  USES policy)
holdpoint_layer(identity DIRECTORIES gateway/config gateway/identity USES ledger http
  LIBRARIES PkgConfig::gateway_needs)
holdpoint_layer(approvals DIRECTORIES gateway/approvals gateway/ttl_store USES identity)
holdpoint_layer(upstream DIRECTORIES gateway/upstream USES identity formats)
holdpoint_layer(api DIRECTORIES gateway/embedded gateway/inbox gateway/notifications gateway/api
  USES approvals upstream)
holdpoint_layer(pipeline DIRECTORIES gateway/a2a gateway/forward_proxy gateway/pipeline USES api)
holdpoint_layer(gateway DIRECTORIES gateway/sandbox gateway/runtime gateway/demo gateway/cli
  USES pipeline)
include(gateway/embedded/embed.cmake)

add_executable(holdpoint gateway/cli/main.cpp)
target_link_libraries(holdpoint PRIVATE holdpoint_gateway)
target_compile_definitions(holdpoint PRIVATE HOLDPOINT_VERSION="${PROJECT_VERSION}")

if(NOT HOLDPOINT_SANITIZER)
  # An approval's memory is made on one thread and freed on another. glibc is slow at that, and
  # jemalloc hands the block out again while it is still in the cache.
  find_library(jemalloc jemalloc REQUIRED)
  target_link_libraries(holdpoint PRIVATE -Wl,--push-state,--no-as-needed ${jemalloc} -Wl,--pop-state)
endif()

include(gateway/packaging/package.cmake)

if(HOLDPOINT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
