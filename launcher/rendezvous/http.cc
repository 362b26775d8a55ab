#include "launcher/rendezvous/http.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <thread>

#include "launcher/deadline.h"
#include "launcher/text.h"

namespace partune::launcher {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t kMaxResponseBytes = 1 << 28;
constexpr double kStalledClientS = 10;

std::string wire_text(std::string first_line, const HttpHeaders& headers, std::string_view body) {
  std::string text = std::move(first_line);
  for (const auto& [name, value] : headers) text += fmt::format("\r\n{}: {}", name, value);
  return text +
         fmt::format("\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{}", body.size(), body);
}

HttpHeaders headers_of(const http::fields& fields) {
  HttpHeaders headers;
  for (const auto& field : fields) headers[to_lower(field.name_string())] = field.value();
  return headers;
}

void throw_if(const error_code& error) {
  if (error) throw std::system_error(error);
}

// Beast's synchronous stream, but with a deadline and a way out.
class ClientSocket {
 public:
  ClientSocket(const Endpoint& server, double timeout_s, const Event& cancelled)
      : deadline_(timeout_s), cancelled_(cancelled) {
    const std::optional<std::string> address = resolve(server.host);
    if (!address) throw_if(asio::error::host_not_found);
    const tcp::endpoint peer(asio::ip::make_address(*address), server.port);
    socket_ =
        Descriptor(socket(peer.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (connect(socket_.get(), peer.data(), peer.size()) != 0 && errno != EINPROGRESS) {
      throw_if(last_error());
    }
  }

  bool gave_up() const { return gave_up_; }

  error_code write(std::string_view bytes) {
    while (!bytes.empty() && ready(POLLOUT)) {
      const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0) return last_error();
      bytes.remove_prefix(count);
    }
    return {};
  }

  template <typename Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    error = asio::error::timed_out;
    if (!ready(POLLIN)) return 0;
    const asio::mutable_buffer buffer = *asio::buffer_sequence_begin(buffers);
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    error = count > 0 ? error_code() : count == 0 ? asio::error::eof : last_error();
    return std::max<ssize_t>(count, 0);
  }

  template <typename Buffers>
  std::size_t read_some(const Buffers& buffers);  // Beast demands it, but never calls it

 private:
  static error_code last_error() { return {errno, boost::system::system_category()}; }

  bool ready(short event) {
    std::array<pollfd, 2> watched{{{socket_.get(), event, 0}, {cancelled_.fd(), POLLIN, 0}}};
    TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), deadline_.poll_timeout_ms()));
    gave_up_ = gave_up_ || watched[0].revents == 0 || watched[1].revents != 0;
    return !gave_up_;
  }

  Descriptor socket_;
  Deadline deadline_;
  const Event& cancelled_;
  bool gave_up_ = false;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  explicit Connection(tcp::socket socket) : socket_(std::move(socket)) {
    parser_.body_limit(kMaxRequestBytes);
  }

  void serve(const HttpServer::Handler& handler) {
    limit_time();
    http::async_read(socket_, buffer_, parser_,
                     [self = shared_from_this(), &handler](error_code error, std::size_t) {
                       self->on_request(error, handler);
                     });
  }

 private:
  void limit_time() {
    timer_.expires_at(Deadline(kStalledClientS).time());
    timer_.async_wait([weak = weak_from_this()](error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) self->socket_.close();
    });
  }

  void on_request(error_code error, const HttpServer::Handler& handler) {
    timer_.cancel();
    if (error == http::error::body_limit) return reply({.status = 413});
    if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      return reply({.status = 431});
    }
    if (error) return reply({.status = 400});
    auto& request = parser_.get();
    handler(
        {request.method_string(), request.target(), headers_of(request), std::move(request.body())},
        [self = shared_from_this()](const HttpResponse& response) { self->reply(response); });
  }

  void reply(const HttpResponse& response) {
    const std::string_view phrase = http::obsolete_reason(http::int_to_status(response.status));
    outgoing_ = wire_text(fmt::format("HTTP/1.1 {} {}", response.status, phrase), response.headers,
                          response.body);
    limit_time();
    asio::async_write(socket_, asio::buffer(outgoing_),
                      [self = shared_from_this()](error_code, std::size_t) {
                        shutdown(self->socket_.native_handle(), SHUT_WR);
                        if (!self->parser_.is_done()) self->discard_input();
                      });
  }

  // Closing on unread input would reset the connection before the client has read our refusal.
  void discard_input() {
    outgoing_.resize(1 << 16);
    socket_.async_read_some(asio::buffer(outgoing_),
                            [self = shared_from_this()](error_code error, std::size_t) {
                              if (!error) self->discard_input();
                            });
  }

  tcp::socket socket_;
  asio::steady_timer timer_{socket_.get_executor()};
  boost::beast::flat_buffer buffer_{1 << 16};
  http::request_parser<http::string_body> parser_;
  std::string outgoing_;
};

// Every waiting node holds a connection, and the usual soft limit is 1024.
void allow_many_connections() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 1 << 16));
  setrlimit(RLIMIT_NOFILE, &files);
}

}  // namespace

std::optional<HttpResponse> http_exchange(const Endpoint& server, const HttpRequest& request,
                                          double timeout_s, const Event& cancelled,
                                          const BodySuffices& suffices) {
  ClientSocket socket(server, timeout_s, cancelled);
  throw_if(socket.write(wire_text(
      fmt::format("{} {} HTTP/1.1\r\nHost: {}", request.method, request.target, server.text()),
      request.headers, request.body)));
  boost::beast::flat_buffer buffer;
  buffer.reserve(1 << 16);
  http::response_parser<http::string_body> parser;
  parser.body_limit(kMaxResponseBytes);
  auto& response = parser.get();
  while (!parser.is_done() && !(suffices && suffices(response.body()))) {
    error_code error;
    http::read_some(socket, buffer, parser, error);
    if (socket.gave_up()) return std::nullopt;
    throw_if(error);
  }
  return HttpResponse{static_cast<int>(response.result_int()), headers_of(response),
                      std::move(response.body())};
}

struct HttpServer::State {
  void accept() {
    accepting = true;
    acceptor.async_accept([this](error_code error, tcp::socket socket) {
      accepting = false;  // after an error, such as too many open files, until the next tick
      if (error) return;
      std::make_shared<Connection>(std::move(socket))->serve(handler);
      accept();
    });
  }

  void keep_time() {
    if (!accepting) accept();
    tick();
    ticker.expires_at(Deadline(kTickS).time());
    ticker.async_wait([this](error_code) { keep_time(); });
  }

  Handler handler;
  std::function<void()> tick;
  asio::io_context context{1};
  tcp::acceptor acceptor{context};
  asio::steady_timer ticker{context};
  bool accepting = false;
  std::thread thread;
};

HttpServer::HttpServer(const Endpoint& endpoint, Handler handler, std::function<void()> tick)
    : state_(std::make_unique<State>()) {
  state_->handler = std::move(handler);
  state_->tick = std::move(tick);
  try {
    state_->acceptor = {state_->context,
                        tcp::endpoint(asio::ip::make_address(endpoint.host), endpoint.port)};
  } catch (const boost::system::system_error& error) {
    throw std::system_error(error.code().value(), std::generic_category());
  }
  allow_many_connections();
  state_->keep_time();
  state_->thread = std::thread([this] { state_->context.run(); });
}

HttpServer::~HttpServer() { stop(); }

void HttpServer::stop() {
  state_->context.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

}  // namespace partune::launcher
