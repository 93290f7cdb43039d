#include "settings.hpp"

#include <strings.h>

#include <cstdlib>
#include <mutex>
#include <sstream>

#include "errors.hpp"

namespace convoke::nccl {
namespace {

// Convoke ignores spaces and quotes around a value, so a value of nothing else counts as unset.
std::string trimmed(std::string_view text) {
  constexpr std::string_view kPadding = " \t\r\n\"'";
  text.remove_prefix(std::min(text.find_first_not_of(kPadding), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kPadding) + 1));
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? trimmed(value) : "";
}

bool take_mark(std::string& text, char mark) {
  const bool is_marked = text.starts_with(mark);
  if (is_marked) text.erase(0, 1);
  return is_marked;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(trimmed(part));
  return parts;
}

// NCCL's list is [^][=]NAME[:PORT[:RAIL[:PLANE]]],... Its prefixes may end inside a number, so that
// mlx5_1 also means mlx5_10. Convoke's may not, so each one becomes a shell pattern.
std::string translate_list(std::string list, bool has_ports) {
  const bool all_excluded = take_mark(list, '^');
  const bool all_exact = take_mark(list, '=');
  std::string translated;
  for (std::string item : split(list, ',')) {
    const bool excluded = take_mark(item, '^') || all_excluded;
    const bool exact = take_mark(item, '=') || all_exact;
    const std::vector<std::string> fields = split(item, ':');
    if (fields.empty() || fields[0].empty()) continue;
    if (!translated.empty()) translated += ',';
    if (excluded) translated += '^';
    translated += exact ? '=' + fields[0] : fields[0] + '*';
    const bool names_a_port = fields.size() > 1 && !fields[1].empty() && fields[1] != "-1";
    if (has_ports && names_a_port) translated += ':' + fields[1];
  }
  return translated;
}

std::string translate_interfaces(const std::string& list) { return translate_list(list, false); }
std::string translate_devices(const std::string& list) { return translate_list(list, true); }

// NCCL reads numbers as C does, so 0x6a is 106, and -1 asks for its default. Text that is no number
// is left for Convoke to refuse.
std::string translate_number(const std::string& text) {
  char* end = nullptr;
  const long long number = std::strtoll(text.c_str(), &end, 0);
  if (text.empty() || *end != '\0') return text;
  return number == -1 ? "" : std::to_string(number);
}

struct Translation {
  // Empty if Convoke's own setting, or its default, applies.
  std::string value() const {
    return variable(convoke_name).empty() ? translate(variable(nccl_name)) : "";
  }

  const char* nccl_name;
  const char* convoke_name;
  std::string (*translate)(const std::string&);
};

constexpr Translation kTranslations[] = {
    {"NCCL_SOCKET_IFNAME", "CONVOKE_INTERFACES", translate_interfaces},
    {"NCCL_IB_HCA", "CONVOKE_RDMA_DEVICES", translate_devices},
    {"NCCL_IB_TC", "CONVOKE_RDMA_TRAFFIC_CLASS", translate_number},
    {"NCCL_IB_SL", "CONVOKE_RDMA_SERVICE_LEVEL", translate_number},
    {"NCCL_IB_GID_INDEX", "CONVOKE_RDMA_GID_INDEX", translate_number},
};

struct PreSharedKey {
  std::mutex mutex;
  std::string text;
};

// One for the process, as in NCCL. Never destroyed, since threads may outlive `main`.
PreSharedKey& pre_shared_key() {
  static auto* const instance = new PreSharedKey;
  return *instance;
}

// A program that gives a key relies on it, so the environment cannot turn the protection off.
void add_encryption(std::vector<Setting>& settings) {
  const std::lock_guard lock(pre_shared_key().mutex);
  if (pre_shared_key().text.empty()) return;
  settings.push_back({"CONVOKE_SECRET", pre_shared_key().text});
  settings.push_back({"CONVOKE_AUTHENTICATION", "on"});
  if (::strcasecmp(variable("CONVOKE_ENCRYPTION").c_str(), "off") == 0) {
    settings.push_back({"CONVOKE_ENCRYPTION", "auto"});
  }
}

std::string key_of(const EncryptionConfig* given) {
  if (given == nullptr) return "";
  const EncryptionConfig config = read_struct(*given, "NCCL_ENCRYPTION_CONFIG_INITIALIZER");
  if (config.mode == EncryptionMode::none) return "";
  if (config.mode != EncryptionMode::pre_shared_key) {
    refuse("there is no encryption mode " + std::to_string(static_cast<int>(config.mode)));
  }
  std::string key = &required(config.key, "psk");
  if (trimmed(key).empty() || key.size() < EncryptionConfig::kShortestKey) {
    refuse("psk is blank, or shorter than " + std::to_string(EncryptionConfig::kShortestKey) +
           " bytes");
  }
  return key;
}

}  // namespace

std::vector<Setting> translated_settings() {
  std::vector<Setting> settings;
  for (const Translation& translation : kTranslations) {
    std::string value = translation.value();
    if (!value.empty()) settings.push_back({translation.convoke_name, std::move(value)});
  }
  add_encryption(settings);
  return settings;
}

std::string origins_of_settings_in(std::string_view message) {
  std::string note;
  for (const Translation& each : kTranslations) {
    if (message.find(each.convoke_name) == std::string_view::npos || each.value().empty()) continue;
    note += std::string(" (") + each.convoke_name + " comes from " + each.nccl_name + "=" +
            variable(each.nccl_name) + ")";
  }
  return note;
}

extern "C" {

// Without a key, Convoke still encrypts as its own settings say.
Result ncclSetEncryption(const EncryptionConfig* config) {
  return guarded([&] {
    std::string key = key_of(config);
    const std::lock_guard lock(pre_shared_key().mutex);
    pre_shared_key().text = std::move(key);
  });
}
PROFILING_TWIN(ncclSetEncryption);

}  // extern "C"
}  // namespace convoke::nccl
