#include "gateway/demo/mock_orders_api.hpp"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "policy/base/crypto.hpp"
#include "policy/base/json_fields.hpp"

namespace holdpoint::demo {
namespace {

namespace json = boost::json;

Response make_json_response(int status, const json::value& content) {
  return {status, "", {{"Content-Type", "application/json"}}, json::serialize(content) + "\n"};
}

Response make_error_response(int status, std::string_view message) {
  return make_json_response(status, json::object{{"error", message}});
}

json::object make_paid_order(std::string_view id, std::string_view customer, std::string_view item,
                             int cents) {
  return {{"id", id},          {"customer", customer}, {"item", item},    {"total", cents},
          {"currency", "usd"}, {"refunded", 0},        {"status", "paid"}};
}

class OrderStore {
 public:
  Response handle_request(std::string_view method, std::string_view path, std::string_view body) {
    const auto [collection, rest] = ascii::split_once(path.substr(1), '/');
    const auto fields = parse_json_object(body);
    if (method == "GET" && path == "/orders") return make_json_response(200, orders_);
    if (method == "GET" && path == "/refunds") return make_json_response(200, refunds_);
    if (method == "POST" && path == "/refunds")
      return fields ? create_refund(*fields) : make_invalid_body_response();

    const auto [id, action] = ascii::split_once(rest, '/');
    json::object* const order = collection == "orders" ? find_order(id) : nullptr;
    if (order == nullptr) return make_error_response(404, "there is no such order");
    if (method == "POST" && action == "cancel") {
      (*order)["status"] = "cancelled";
    } else if (method == "PUT" && action == "address") {
      if (!fields) return make_invalid_body_response();
      (*order)["address"] = *fields;
    } else if (method != "GET" || !action.empty()) {
      return make_error_response(404, "there is no such operation");
    }
    return make_json_response(200, *order);
  }

 private:
  static Response make_invalid_body_response() {
    return make_error_response(400, "the body must be a JSON object");
  }

  json::object* find_order(std::string_view id) {
    auto* const found = std::ranges::find_if(orders_, [&](const json::value& order) {
      return get_string_member(order.get_object(), "id") == id;
    });
    return found == orders_.end() ? nullptr : &found->get_object();
  }

  Response create_refund(const json::object& fields) {
    const std::string_view order = get_string_member(fields, "order");
    json::object* const record = find_order(order);
    const json::value* const amount = fields.if_contains("amount");
    if (record == nullptr || amount == nullptr || !amount->is_int64()) {
      return make_error_response(400, "a refund needs an order and an amount in cents");
    }
    auto& refunded = record->at("refunded").as_int64();
    if (amount->as_int64() <= 0 || amount->as_int64() > record->at("total").as_int64() - refunded) {
      return make_error_response(400, "the amount must be from 1 to the order's unrefunded total");
    }
    refunded += amount->as_int64();
    refunds_.push_back(json::object{
        {"refund", refunds_.size() + 1}, {"order", order}, {"amount", fields.at("amount")}});
    return make_json_response(201, refunds_.back());
  }

  json::array orders_{make_paid_order("1001", "Maya Chen", "Desk lamp", 4900),
                      make_paid_order("1002", "Tom Okafor", "Office chair", 32900),
                      make_paid_order("1003", "Priya Nair", "Standing desk", 129900),
                      make_paid_order("1004", "Sam Whitfield", "Monitor arm", 8900)};
  json::array refunds_;
};

Task<> serve_orders_api(http::ServerStream& stream, OrderStore& store,
                        const std::string& authorization) {
  const auto body = co_await stream.read_body(std::size_t{1} << 20U);
  Response response = make_error_response(401, "this API needs its key");
  if (!body) {
    response = make_error_response(body.error().status, body.error().message);
  } else if (constant_time_equals(stream.get_header("Authorization").value_or(""), authorization)) {
    response = store.handle_request(stream.get_method(), stream.get_path(), *body);
  }
  co_await stream.send_response(response);
}

}  // namespace

Expected<std::unique_ptr<MockOrdersApi>> MockOrdersApi::start(const std::string& key) {
  auto shop = std::make_unique<MockOrdersApi>();
  http::ServerOptions service;
  service.handle_request = [store = std::make_shared<OrderStore>(),
                            authorization = "Bearer " + key](http::ServerStream& stream) {
    return serve_orders_api(stream, *store, authorization);
  };
  auto server = http::Server::listen("127.0.0.1", 0, {&shop->loop_}, std::move(service));
  if (!server) return std::unexpected(server.error());
  shop->server_ = std::move(*server);
  shop->thread_ = std::jthread([&loop = shop->loop_] { loop.run(); });
  return shop;
}

MockOrdersApi::~MockOrdersApi() { loop_.stop(); }

}  // namespace holdpoint::demo
