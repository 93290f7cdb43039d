#include "rendezvous/stores/hiredis.hpp"

#include <memory>
#include <new>

#include "base/error.hpp"
#include "network/stream.hpp"
#include "os/shared_library.hpp"
#include "rendezvous/stores/store.hpp"

namespace convoke::hiredis {
namespace {

// The start of redisReply. Version 1 put a field in its middle, and the library found at run time
// need not be the one whose header was at hand when this was built.
struct ReplyBeforeVersion1 {
  int type;
  long long integer;
  size_t len;
  char* str;
};

struct ReplySinceVersion1 {
  int type;
  long long integer;
  double dval;
  size_t len;
  char* str;
};

constexpr int kNilReply = 4;
constexpr int kErrorReply = 6;

template <class Layout>
Reply convert(const void* object) {
  const auto& reply = *static_cast<const Layout*>(object);
  if (reply.type == kNilReply) return {Reply::Kind::absent};
  return {reply.type == kErrorReply ? Reply::Kind::error : Reply::Kind::value,
          reply.str == nullptr ? "" : std::string(reply.str, reply.len)};
}

struct Library {
  Library() {
    const os::SharedLibrary file({"libhiredis.so.1", "libhiredis.so.1.3.0", "libhiredis.so.1.1.0",
                                  "libhiredis.so.1.0.0", "libhiredis.so.0.14", "libhiredis.so"},
                                 "a redis:// store");
    file.load(format_command, "redisFormatCommandArgv");
    file.load(free_command, "redisFreeCommand");
    file.load(create_reader, "redisReaderCreate");
    file.load(free_reader, "redisReaderFree");
    file.load(feed, "redisReaderFeed");
    file.load(get_reply, "redisReaderGetReply");
    file.load(free_reply, "freeReplyObject");
    const bool version_1 = file.find("redisConnectWithOptions") != nullptr;
    convert_reply = version_1 ? convert<ReplySinceVersion1> : convert<ReplyBeforeVersion1>;
  }

  // Later versions return a long long, whose low half is the same for any command of ours.
  int (*format_command)(char**, int, const char**, const size_t*);
  void (*free_command)(char*);
  void* (*create_reader)();
  void (*free_reader)(void*);
  int (*feed)(void*, const char*, size_t);
  int (*get_reply)(void*, void**);
  void (*free_reply)(void*);
  Reply (*convert_reply)(const void*);
};

[[noreturn]] void throw_nonsense(std::string reason) {
  throw network::BrokenStream{network::BrokenStream::Cause::nonsense, std::move(reason)};
}

const Library& library() {
  static const Library instance;
  return instance;
}

}  // namespace

void require() { library(); }

std::string format_command(const std::vector<std::string_view>& words) {
  std::vector<const char*> starts;
  std::vector<size_t> sizes;
  for (const std::string_view word : words) {
    starts.push_back(word.data());
    sizes.push_back(word.size());
  }
  char* command = nullptr;
  const int size = library().format_command(&command, static_cast<int>(words.size()), starts.data(),
                                            sizes.data());
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(char*)> owner(command, library().free_command);
  return {command, static_cast<size_t>(size)};
}

ReplyParser::ReplyParser() : reader_(library().create_reader()) {
  if (reader_ == nullptr) throw std::bad_alloc();
}

ReplyParser::~ReplyParser() { library().free_reader(reader_); }

std::optional<Reply> ReplyParser::feed(std::string_view bytes) {
  // No command of ours is answered by an array, for whose stated length hiredis would allocate.
  const bool scalar = fed_ > 0 || bytes.find_first_of("+-:$") == 0;
  fed_ += bytes.size();
  constexpr size_t kFramingBytes = 32;
  if (fed_ > kLargestValue + kFramingBytes) throw_nonsense("its reply is too large");

  void* object = nullptr;
  if (!scalar || library().feed(reader_, bytes.data(), bytes.size()) != 0 ||
      library().get_reply(reader_, &object) != 0) {
    throw_nonsense("what listens there is no Redis server");
  }
  if (object == nullptr) return std::nullopt;
  const std::unique_ptr<void, void (*)(void*)> owner(object, library().free_reply);
  return library().convert_reply(object);
}

}  // namespace convoke::hiredis
