#include "rendezvous/secret.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <barrier>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "loading.hpp"

namespace convoke::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

// A home that every user may enter.
struct Home {
  Home() {
    std::string name = "/tmp/convoke-home-XXXXXX";
    REQUIRE(::mkdtemp(name.data()) != nullptr);
    folder = name;
    own_file = folder / ".config/convoke/secret";
    fs::permissions(folder, fs::perms(0755));
  }
  Home(const Home&) = delete;
  ~Home() { fs::remove_all(folder); }

  JoinOptions options(const std::string& variables = "") const {
    return load(text("HOME={} {}", folder.string(), variables)).join;
  }

  Secret own(bool may_create = true) const { return chosen_or_own_secret(options(), may_create); }

  std::string named(const fs::path& file) const {
    return chosen_secret(options("CONVOKE_SECRET_FILE=" + file.string())).bytes;
  }

  void write(const std::string& bytes, int mode = 0600) const {
    fs::create_directories(own_file.parent_path());
    for (const char* made : {".config", ".config/convoke"}) {
      fs::permissions(folder / made, fs::perms(0755));
    }
    std::ofstream(own_file) << bytes;
    fs::permissions(own_file, fs::perms(mode));
  }

  fs::path folder;
  fs::path own_file;
};

TEST_CASE("the user's secret file is in the configuration folder") {
  const auto file_with = [](const char* variables) { return load(variables).join.secret_file; };
  CHECK(file_with("HOME=/h XDG_CONFIG_HOME=/x") == "/x/convoke/secret");
  CHECK(file_with("HOME=/h XDG_CONFIG_HOME=relative") == "/h/.config/convoke/secret");
  CHECK(file_with("HOME=/h CONVOKE_SECRET_FILE=none") == "/h/.config/convoke/secret");
  CHECK(file_with("HOME=/h CONVOKE_SECRET_FILE=key") == fs::current_path() / "key");
  CHECK(load_settings({}, {.account_home = [] { return "/account"; }}).join.secret_file ==
        "/account/.config/convoke/secret");
  CHECK_THAT(advice_on(chosen_or_own_secret(load("").join, true)), contains("has no home"));
}

TEST_CASE_METHOD(Home,
                 "ranks that race to make the file get one secret, which only they can read") {
  CHECK(own(false).bytes.empty());
  CHECK(chosen_secret(options()).bytes.empty());
  CHECK(fs::is_empty(folder));

  const mode_t mask = ::umask(0);
  std::vector<std::string> secrets(16);
  std::barrier together(std::ssize(secrets));
  std::vector<std::jthread> ranks;
  ranks.reserve(secrets.size());
  for (std::string& secret : secrets) {
    ranks.emplace_back([&] {
      together.arrive_and_wait();
      secret = own().bytes;
    });
  }
  ranks.clear();
  ::umask(mask);

  CHECK(std::set(secrets.begin(), secrets.end()) == std::set{own(false).bytes});
  CHECK(secrets[0].size() == 64);
  CHECK(secrets[0] != Home().own().bytes);
  CHECK(fs::status(own_file).permissions() == fs::perms(0600));
  CHECK(fs::status(own_file.parent_path()).permissions() == fs::perms(0700));
  CHECK(std::distance(fs::directory_iterator(own_file.parent_path()), {}) == 1);
}

TEST_CASE_METHOD(Home, "the variable wins over a file, and a config over both") {
  write("filed");
  const std::string both = "CONVOKE_SECRET=typed CONVOKE_SECRET_FILE=" + own_file.string();
  CHECK(chosen_or_own_secret(options(both), true).bytes == "typed");
  CHECK(chosen_secret(load(both, {.settings = {{"secret_file", own_file}}}).join).bytes == "filed");
  CHECK(chosen_or_own_secret(options(both + " CONVOKE_AUTHENTICATION=off"), true).bytes.empty());
}

TEST_CASE_METHOD(Home, "a file gives the same secret however it was saved") {
  write(GENERATE("open sesame", "open sesame\n", "open sesame\r\n", "\nopen sesame \n\n",
                 "\xEF\xBB\xBFopen sesame\r\n"));
  CHECK(own().bytes == "open sesame");
  CHECK(named(own_file) == "open sesame");
  write("two\r\nlines\r\n");
  CHECK(own().bytes == "two\nlines");
  write("\x80\0\xFFraw"s);
  CHECK(own().bytes == "\x80\0\xFFraw"s);
}

TEST_CASE_METHOD(Home, "a file of no use is named with the reason, and is left as it is") {
  const auto [bytes, mode, reason] = GENERATE(table<std::string, int, std::string>({
      {"", 0600, "is empty"},
      {" \r\n", 0600, "is empty"},
      {std::string(65537, 'x'), 0600, "is longer than 64 KiB"},
      {"\xFF\xFEk\0e\0y\0"s, 0600, "is in UTF-16"},
      {"\0k\0e\0y"s, 0600, "is in UTF-16"},
      {"key", 0666, "is open to other users"},
  }));
  write(bytes, mode);
  const std::string problem = text("{} {}", own_file.string(), reason);
  CHECK(own().bytes.empty());
  CHECK_THAT(advice_on(own()), contains(problem));
  CHECK_THROWS_WITH(named(own_file), contains("CONVOKE_SECRET_FILE: " + problem));
  CHECK(fs::file_size(own_file) == bytes.size());
}

TEST_CASE_METHOD(Home, "a named file must be a file, and is never made") {
  CHECK_THROWS_WITH(named(folder), contains("is a folder"));
  REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
  CHECK_THROWS_WITH(named(folder / "pipe"), contains("is not a regular file"));
  const JoinOptions typo = options("CONVOKE_SECRET_FILE=" + (folder / "typo").string());
  CHECK_THROWS_WITH(chosen_or_own_secret(typo, true), contains("typo does not exist"));
}

TEST_CASE_METHOD(Home, "only a named file may be shared, unless a private folder hides it") {
  write("key", 0640);
  fs::create_symlink(own_file, folder / "link");
  CHECK_THAT(own().origin, contains("chmod 600"));
  CHECK(named(folder / "link") == "key");
  write("key", 0644);
  fs::permissions(own_file.parent_path(), fs::perms(0700));
  CHECK(own().bytes == "key");
  CHECK(named(folder / "link") == "key");
}

TEST_CASE_METHOD(Home, "a home in which nothing can be made gives no secret, and says why") {
  std::ofstream(folder / ".config") << "a file";
  CHECK(own().bytes.empty());
  CHECK_THAT(own().origin, contains(".config") && contains("Not a directory"));
}

TEST_CASE_METHOD(Home, "the advice gives the cures, and never the secret") {
  write("hunter2");
  const std::string for_a_file = advice_on(own());
  const std::string for_the_variable = advice_on(chosen_secret(options("CONVOKE_SECRET=hunter2")));
  CHECK_THAT(for_a_file, contains(own_file.string()) && contains("copy"));
  CHECK_THAT(for_the_variable, !contains("copy"));
  for (const std::string& advice : {for_a_file, for_the_variable}) {
    CHECK_THAT(advice, contains("same CONVOKE_SECRET") && contains("CONVOKE_AUTHENTICATION=off"));
    CHECK_THAT(advice, !contains("hunter2"));
  }
}

}  // namespace
}  // namespace convoke::test
