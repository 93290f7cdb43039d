// NCCL's variables and its encryption key, as they reach Convoke.
#include <cstdlib>

#include "spy.hpp"
#include "support.hpp"

namespace {

using Variables = std::map<std::string, std::string>;

ncclResult_t create_with(const Variables& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  ncclComm_t comm = nullptr;
  const ncclResult_t result = ncclCommInitAll(&comm, 1, nullptr);
  OK(ncclCommDestroy(comm));
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return result;
}

Variables settings_from(const Variables& variables) {
  OK(create_with(variables));
  return spy::settings;
}

void check_lists() {
  const Variables interfaces = {{"eth", "eth*"},
                                {"=eth0,eth1", "=eth0,=eth1"},
                                {"^docker, virbr,", "^docker*,^virbr*"},
                                {"^=docker0,^virbr0", "^=docker0,^=virbr0"},
                                {"eth0:1", "eth0*"}};
  for (const auto& [given, meant] : interfaces) {
    EXPECT(settings_from({{"NCCL_SOCKET_IFNAME", given}}) ==
           Variables({{"CONVOKE_INTERFACES", meant}}));
  }
  const Variables devices = {{"mlx5_1", "mlx5_1*"},
                             {"mlx5:2", "mlx5*:2"},
                             {"^mlx5_10,mlx5_1", "^mlx5_10*,^mlx5_1*"},
                             {"=mlx5_0:1:0:0,mlx5_1::0:1", "=mlx5_0:1,=mlx5_1"}};
  for (const auto& [given, meant] : devices) {
    EXPECT(settings_from({{"NCCL_IB_HCA", given}}) == Variables({{"CONVOKE_RDMA_DEVICES", meant}}));
  }
  REFUSED(create_with({{"NCCL_IB_HCA", "mlx5:one"}}), "comes from NCCL_IB_HCA=mlx5:one");
}

void check_numbers() {
  EXPECT(settings_from({{"NCCL_IB_TC", "0x6a"}, {"NCCL_IB_SL", "0"}, {"NCCL_IB_GID_INDEX", "3"}}) ==
         Variables({{"CONVOKE_RDMA_TRAFFIC_CLASS", "106"},
                    {"CONVOKE_RDMA_SERVICE_LEVEL", "0"},
                    {"CONVOKE_RDMA_GID_INDEX", "3"}}));
  EXPECT(settings_from({{"NCCL_IB_GID_INDEX", "-1"}, {"NCCL_IB_TC", ""}}).empty());
  REFUSED(create_with({{"NCCL_IB_SL", "16"}}), "comes from NCCL_IB_SL=16");
  REFUSED(create_with({{"NCCL_IB_TC", "high"}}), "comes from NCCL_IB_TC=high");
}

void check_precedence() {
  EXPECT(settings_from({{"NCCL_SOCKET_IFNAME", "ib"}, {"CONVOKE_INTERFACES", "all"}}).empty());
  EXPECT(settings_from({{"NCCL_SOCKET_IFNAME", "eth"}, {"CONVOKE_INTERFACES", " "}}).size() == 1);
}

void check_encryption() {
  ncclEncryptionConfig_t config = {};
  REFUSED(ncclSetEncryption(&config), "NCCL_ENCRYPTION_CONFIG_INITIALIZER");
  config = NCCL_ENCRYPTION_CONFIG_INITIALIZER;
  config.mode = 2;
  REFUSED(ncclSetEncryption(&config), "mode 2");
  config.mode = NCCL_ENCRYPTION_MODE_PSK;
  REFUSED(ncclSetEncryption(&config), "psk is null");
  const std::string key(32, 'k');
  config.psk = &key[1];
  REFUSED(ncclSetEncryption(&config), "32 bytes");

  config.psk = key.c_str();
  OK(ncclSetEncryption(&config));
  Variables expected = {{"CONVOKE_SECRET", key}, {"CONVOKE_AUTHENTICATION", "on"}};
  EXPECT(settings_from({{"CONVOKE_ENCRYPTION", "always"}}) == expected);
  expected["CONVOKE_ENCRYPTION"] = "auto";
  EXPECT(settings_from({{"CONVOKE_ENCRYPTION", "OFF"}}) == expected);
  OK(ncclSetEncryption(nullptr));
  EXPECT(settings_from({}).empty());
}

}  // namespace

void check_settings() {
  check_lists();
  check_precedence();
  check_encryption();
  check_numbers();
}
