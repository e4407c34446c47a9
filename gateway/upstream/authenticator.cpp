#include "gateway/upstream/authenticator.hpp"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "gateway/config/values.hpp"
#include "gateway/identity/jose.hpp"
#include "gateway/upstream/aws_signer.hpp"
#include "gateway/upstream/jwt_grants.hpp"
#include "gateway/upstream/token_cache.hpp"
#include "gateway/upstream/token_endpoint.hpp"
#include "gateway/upstream/user_token.hpp"
#include "policy/base/encoding.hpp"
#include "policy/model/policy.hpp"

namespace holdpoint::upstream {
namespace {

using CredentialResult = std::expected<SharedCredential, CredentialError>;
using TokenResult = std::expected<IssuedToken, CredentialError>;

SharedCredential make_header_credential(const CredentialFactory& factory,
                                        const std::string& value) {
  return factory.create_credential(value, {std::string(strip_auth_scheme(value))});
}

class StaticAuthenticator : public Authenticator {
 public:
  explicit StaticAuthenticator(SharedCredential credential) : credential_(std::move(credential)) {}

  [[nodiscard]] bool is_fixed() const override { return true; }
  [[nodiscard]] const UpstreamCredential* get_fixed_credential() const override {
    return credential_.get();
  }
  Task<CredentialResult> get_credential(std::string /*user_token*/, Time /*now*/) const override {
    co_return credential_;
  }

 private:
  SharedCredential credential_;
};

// Puts the secret in the query parameter `parameter_name`, or in the base URL's path if that is
// empty.
class UrlAuthenticator final : public StaticAuthenticator {
 public:
  UrlAuthenticator(const CredentialFactory& factory, std::string parameter_name,
                   const std::string& token)
      : StaticAuthenticator(factory.create_credential("", {token})),
        parameter_name_(std::move(parameter_name)) {
    // Tokens in paths contain these characters, and their servers expect them unescaped.
    const std::string_view unescaped = parameter_name_.empty() ? ":/@" : "";
    for (const char& c : token) {
      encoded_token_ += unescaped.contains(c) ? std::string{c} : percent_encode({&c, 1});
    }
  }

  void sign_request(http::OutboundRequest& request, const UpstreamCredential& credential,
                    Time now) const override {
    Authenticator::sign_request(request, credential, now);
    std::string target(request.target);
    if (parameter_name_.empty()) {
      // The base URL's path comes first, so a placeholder in the caller's path is never replaced.
      target.replace(target.find(policy::path_token_placeholder),
                     policy::path_token_placeholder.size(), encoded_token_);
    } else {
      target +=
          fmt::format("{}{}={}", target.contains('?') ? '&' : '?', parameter_name_, encoded_token_);
    }
    request.target = request.store_text(target);
  }

 private:
  std::string parameter_name_, encoded_token_;
};

class AwsAuthenticator final : public StaticAuthenticator {
 public:
  AwsAuthenticator(const CredentialFactory& factory, const AwsSigner::Settings& settings)
      : StaticAuthenticator(
            factory.create_credential("", {settings.secret_access_key, settings.session_token})),
        signer_(settings) {}

  void sign_request(http::OutboundRequest& request, const UpstreamCredential& credential,
                    Time now) const override {
    request.add_headers(credential.extra_headers);
    signer_.sign_request(request, now);
  }

 private:
  AwsSigner signer_;
};

class ForwardingAuthenticator final : public Authenticator {
 public:
  ForwardingAuthenticator(const policy::Auth& auth, CredentialFactory factory)
      : factory_(std::move(factory)), audience_(auth.forward_audience) {}

  [[nodiscard]] std::expected<UserToken, CredentialError> get_user_token(
      const identity::Caller& caller, HeaderViews headers, Time now) const override {
    return find_user_token(caller, headers, audience_, caller.has_audience(audience_), now);
  }

  Task<CredentialResult> get_credential(std::string user_token, Time now) const override {
    if (const auto is_valid = check_user_token(user_token, now); !is_valid)
      co_return std::unexpected(is_valid.error());
    co_return make_header_credential(factory_, user_token);
  }

 private:
  CredentialFactory factory_;
  std::string audience_;
};

// One issued token for all callers.
class IssuedTokenAuthenticator final : public Authenticator {
 public:
  IssuedTokenAuthenticator(CredentialFactory factory, TokenCache::TokenRequester request_token)
      : tokens_(std::move(factory), std::move(request_token)) {}

  Task<CredentialResult> get_credential(std::string /*user_token*/, Time now) const override {
    return tokens_.get_token({}, now);
  }
  void invalidate_token(const UpstreamCredential& credential) const override {
    tokens_.remove_token(credential);
  }

 private:
  mutable TokenCache tokens_;
};

class TokenExchangeAuthenticator final : public Authenticator {
 public:
  TokenExchangeAuthenticator(const policy::Auth& auth, CredentialFactory factory,
                             TokenEndpoint endpoint, std::string subject_token_type)
      : settings_(auth.exchange),
        endpoint_(std::move(endpoint)),
        subject_token_type_(std::move(subject_token_type)),
        tokens_(std::move(factory), [this](const std::string& subject, Time now) {
          return exchange_token(subject, now);
        }) {}

  [[nodiscard]] std::expected<UserToken, CredentialError> get_user_token(
      const identity::Caller& caller, HeaderViews headers, Time now) const override {
    return find_user_token(caller, headers, settings_.audience, true, now);
  }

  Task<CredentialResult> get_credential(std::string user_token, Time now) const override {
    if (const auto is_valid = check_user_token(user_token, now); !is_valid)
      co_return std::unexpected(is_valid.error());
    std::string subject(strip_auth_scheme(user_token));
    co_return co_await tokens_.get_token(std::move(subject), now);
  }

  void invalidate_token(const UpstreamCredential& credential) const override {
    tokens_.remove_token(credential);
  }

 private:
  Task<TokenResult> exchange_token(const std::string& subject, Time now) const {
    std::string form =
        encode_form({{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                     {"subject_token", subject},
                     {"subject_token_type", subject_token_type_},
                     {"audience", settings_.audience},
                     {"scope", settings_.scope},
                     {"resource", settings_.resource}});
    auto issued = co_await endpoint_.request_token(std::move(form), true, now);
    if (!issued || settings_.allow_actorless) co_return issued;
    const auto claims = identity::read_unverified_claims(issued->text);
    const auto* actor = claims.if_contains("act");
    if (actor != nullptr && actor->is_object() && !actor->get_object().empty()) co_return issued;
    co_return std::unexpected(CredentialError{
        CredentialError::Cause::refused,
        "The exchanged token names no actor, so the API would take the agent for its user. "
        "The policy's exchange.allow_actorless permits that."});
  }

  policy::Auth::Exchange settings_;
  TokenEndpoint endpoint_;
  std::string subject_token_type_;
  mutable TokenCache tokens_;
};

// Reads one API's secrets and creates its authenticator. Errors go to `environment`.
class AuthenticatorBuilder {
 public:
  AuthenticatorBuilder(const policy::Api& api, const config::Config& config,
                       TlsContext::Shared trust, config::Environment& environment,
                       std::vector<std::string> url_secrets)
      : api_(api),
        auth_(api.auth),
        config_(config),
        trust_(std::move(trust)),
        environment_(environment),
        factory_{auth_.header, std::move(url_secrets)} {
    factory_.response_secrets = api.response_secrets;
    for (const auto& [name, literal_value, secret] : auth_.extra_headers) {
      std::string value =
          secret.empty() ? literal_value : read_secret(secret, "extra_headers.value");
      if (!secret.empty()) factory_.shared_secrets.emplace_back(strip_auth_scheme(value));
      factory_.extra_headers.push_back({name, std::move(value)});
    }
  }

  Authenticator::Shared build_authenticator() {
    using enum policy::Auth::Mode;
    const std::string token = auth_.token.empty() ? "" : read_secret(auth_.token, "token");
    switch (auth_.mode) {
      case bearer:
        return std::make_shared<StaticAuthenticator>(factory_.create_token_credential(token));
      case header:
        return std::make_shared<StaticAuthenticator>(make_header_credential(factory_, token));
      case query:
      case path:
        return std::make_shared<UrlAuthenticator>(factory_, auth_.token_param, token);
      case basic:
        return build_basic();
      case forward:
        return std::make_shared<ForwardingAuthenticator>(auth_, factory_);
      case exchange:
        return build_token_exchange();
      case oauth2:
        return build_client_credentials();
      case github_app:
        if (api_.protocol == policy::Protocol::git) factory_.token_username = "x-access-token";
        return build_jwt_grant(auth_.github_app.private_key_file, "github_app.private_key_file",
                               [&](const auto& key) {
                                 return create_github_app_requester(auth_.github_app, key, trust_);
                               });
      case google_service_account:
        return build_jwt_grant(auth_.google.key_file, "google.key_file", [&](const auto& key) {
          return create_google_requester(auth_.google.scope, key, trust_);
        });
      case aws_sigv4:
        return build_aws();
      case none:
        break;
    }
    const bool is_needed = !factory_.shared_secrets.empty() || !factory_.extra_headers.empty() ||
                           !factory_.response_secrets.empty();
    return std::make_shared<StaticAuthenticator>(is_needed ? factory_.create_credential("", {})
                                                           : nullptr);
  }

 private:
  [[nodiscard]] std::string qualify_key(std::string_view key) const {
    return fmt::format("apis.{}.{}", api_.name, key);
  }

  // Also adds a file's previous contents to the secrets that `factory_` masks.
  std::string read_secret(yaml::SecretSource source, std::string_view key) {
    if (source.file.empty()) return environment_.require_secret(source, qualify_key(key));
    source.file = (config_.policy.parent_path() / source.file).string();
    std::string secret = environment_.require_secret(source, qualify_key(key));
    for (const auto& previous : environment_.get_secret_files().at(source.file).previous_contents) {
      factory_.shared_secrets.emplace_back(strip_auth_scheme(previous));
    }
    return secret;
  }

  Authenticator::Shared build_basic() {
    const std::string username =
        auth_.username.empty() ? auth_.literal_username : read_secret(auth_.username, "username");
    if (username.contains(':')) {
      environment_.add_error(
          fmt::format("{} contains a colon, which is not allowed in a Basic user name",
                      auth_.username.get_name()));
    }
    const std::string password = read_secret(auth_.password, "password");
    return std::make_shared<StaticAuthenticator>(
        factory_.create_basic_credential(username, password));
  }

  Authenticator::Shared build_token_exchange() {
    const auto& issuer = config_.token_exchange;
    if (!issuer) {
      environment_.add_error(fmt::format("apis.{} has auth: exchange, but {} has no token_exchange",
                                         api_.name, config_.file.string()));
      return nullptr;
    }
    TokenEndpoint endpoint{
        issuer->token_url, issuer->client_id,
        environment_.require_secret(issuer->client_secret, "token_exchange.client_secret"), trust_,
        issuer->client_auth};
    return std::make_shared<TokenExchangeAuthenticator>(auth_, factory_, std::move(endpoint),
                                                        issuer->subject_token_type);
  }

  Authenticator::Shared build_client_credentials() {
    const auto& oauth2 = auth_.oauth2;
    const TokenEndpoint endpoint{
        environment_.require_variable(oauth2.token_url_env, qualify_key("oauth2.token_url_env")),
        read_secret(oauth2.client_id, "oauth2.client_id"),
        read_secret(oauth2.client_secret, "oauth2.client_secret"), trust_, oauth2.client_auth};
    if (!endpoint.url.empty() && !config::is_safe_url(endpoint.url)) {
      environment_.add_error(
          fmt::format("the variable {} must contain an https URL", oauth2.token_url_env));
    }
    const std::string form = encode_form({{"grant_type", "client_credentials"},
                                          {"scope", oauth2.scope},
                                          {"audience", oauth2.audience},
                                          {"resource", oauth2.resource}});
    return std::make_shared<IssuedTokenAuthenticator>(
        factory_, [endpoint, form](const std::string& /*subject*/, Time now) {
          return endpoint.request_token(form, false, now);
        });
  }

  Authenticator::Shared build_jwt_grant(const std::string& key_file, std::string_view key,
                                        const auto& create_requester) {
    const auto file = config_.policy.parent_path() / key_file;
    const std::string content = environment_.require_file(file, qualify_key(key));
    auto requester = create_requester(content);
    if (requester)
      return std::make_shared<IssuedTokenAuthenticator>(factory_, std::move(*requester));
    if (!content.empty()) {
      environment_.add_error(fmt::format("the file {} {} (named by {})", file.string(),
                                         requester.error().message, qualify_key(key)));
    }
    return nullptr;
  }

  Authenticator::Shared build_aws() {
    const auto& aws = auth_.aws;
    const AwsSigner::Settings settings{
        aws.service, aws.region, read_secret(aws.access_key_id, "aws.access_key_id"),
        read_secret(aws.secret_access_key, "aws.secret_access_key"),
        aws.session_token.empty() ? "" : read_secret(aws.session_token, "aws.session_token")};
    return std::make_shared<AwsAuthenticator>(factory_, settings);
  }

  const policy::Api& api_;
  const policy::Auth& auth_;
  const config::Config& config_;
  TlsContext::Shared trust_;
  config::Environment& environment_;
  CredentialFactory factory_;
};

}  // namespace

SharedCredential CredentialFactory::create_credential(std::string header_value,
                                                      std::vector<std::string> secrets) const {
  secrets.append_range(shared_secrets);
  return std::make_shared<const UpstreamCredential>(
      UpstreamCredential{{header_name, std::move(header_value)},
                         secret_masking::SecretMasker(secrets, response_secrets),
                         extra_headers});
}

SharedCredential CredentialFactory::create_basic_credential(const std::string& username,
                                                            const std::string& password) const {
  const std::string pair = username + ":" + password;
  // Some APIs take their key as the user name. Masking a real name would corrupt responses.
  const bool is_username_secret =
      password.empty() ||
      (password.size() < 16 && username.size() >= 20 && !username.contains('@'));
  return create_credential("Basic " + to_base64(pair),
                           {pair, to_base64(pair), password, is_username_secret ? username : pair});
}

SharedCredential CredentialFactory::create_token_credential(const std::string& token) const {
  return token_username.empty() ? create_credential("Bearer " + token, {token})
                                : create_basic_credential(token_username, token);
}

Authenticator::Shared Authenticator::create_authenticator(const policy::Api& api,
                                                          const config::Config& config,
                                                          TlsContext::Shared trust,
                                                          config::Environment& environment,
                                                          std::vector<std::string> url_secrets) {
  return AuthenticatorBuilder(api, config, std::move(trust), environment, std::move(url_secrets))
      .build_authenticator();
}

}  // namespace holdpoint::upstream
