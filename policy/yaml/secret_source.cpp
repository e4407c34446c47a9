#include "policy/yaml/secret_source.hpp"

#include <fmt/core.h>

#include "policy/yaml/fields.hpp"

namespace holdpoint::yaml {

SecretSource read_secret_source(const Fields& fields, std::string_view name,
                                const std::filesystem::path& directory) {
  const Value variable = fields[fmt::format("{}_env", name)];
  const Value file = fields[fmt::format("{}_file", name)];
  if (variable) {
    file.report_error("may not be given together with " + variable.get_name());
    return {.variable = variable.read_env_name().value_or("")};
  }
  const auto path = file.read_nonblank_text();
  return {.file = path ? (directory / *path).string() : ""};
}

SecretSource require_secret_source(const Fields& fields, std::string_view name,
                                   const std::filesystem::path& directory) {
  if (!fields.has_key(fmt::format("{}_env", name)) &&
      !fields.has_key(fmt::format("{}_file", name))) {
    fields.report_error(fmt::format(R"(needs the key "{0}_env" or "{0}_file")", name));
  }
  return read_secret_source(fields, name, directory);
}

}  // namespace holdpoint::yaml
