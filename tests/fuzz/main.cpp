#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "tests/fuzz/targets.hpp"

namespace {

using Target = void (*)(std::string_view);

Target get_selected_target() {
  using namespace holdpoint::fuzz;
  const std::map<std::string_view, Target> targets = {{"path", fuzz_path},
                                                      {"template", fuzz_template},
                                                      {"policy", fuzz_policy},
                                                      {"body", fuzz_body},
                                                      {"graphql", fuzz_graphql},
                                                      {"aws", fuzz_aws},
                                                      {"git", fuzz_git_push},
                                                      {"masker", fuzz_secret_masker},
                                                      {"mime", fuzz_mime_parameters},
                                                      {"framing", fuzz_framing},
                                                      {"connect", fuzz_connect_target},
                                                      {"traceparent", fuzz_traceparent}};
  const char* const name = std::getenv("FUZZ_TARGET");
  if (name != nullptr && targets.contains(name)) return targets.at(name);
  std::fputs("FUZZ_TARGET must name one of the targets that tests/fuzz/run lists\n", stderr);
  std::exit(2);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Target target = get_selected_target();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
