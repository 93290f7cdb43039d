// The flags amend a cluster file, or describe one from nothing.
#include <numeric>

#include "base/error.hpp"
#include "plan/plan.hpp"

namespace convoke::tool {
namespace {

constexpr int64_t kMostRanks = 1 << 20;

void amend(LinkSpeed& speed, LinkSpeed given) {
  if (given.bits_per_second != 0) speed.bits_per_second = given.bits_per_second;
  if (given.latency_nanoseconds != 0) speed.latency_nanoseconds = given.latency_nanoseconds;
}

int count_hosts(const JobShape& job, const ClusterFile& cluster) {
  int64_t places = job.torus.empty() ? std::ssize(cluster.hosts) : 1;
  for (const int length : job.torus) places *= length;
  if (places > kMostRanks) refuse("the cluster has more than {} hosts", kMostRanks);
  if (places != 0 && job.hosts > places) {
    refuse("--hosts is {}, but {} has only {}", job.hosts,
           job.torus.empty() ? job.cluster_file : "the torus", places);
  }
  const int listed = static_cast<int>(job.ranks_per_host.size());
  const int hosts = job.hosts != 0 ? job.hosts : places != 0 ? static_cast<int>(places) : listed;
  if (listed > hosts) refuse("--ranks-per-host lists {} hosts, but the job has {}", listed, hosts);
  if (job.racks > hosts) refuse("--racks is {}, but there are only {} hosts", job.racks, hosts);
  if (job.sites > (job.racks != 0 ? job.racks : hosts)) {
    refuse("--sites is {}, but there are only {} {}", job.sites, job.racks != 0 ? job.racks : hosts,
           job.racks != 0 ? "racks" : "hosts");
  }
  return hosts;
}

void add_hosts(ClusterFile& cluster, const JobShape& job, int hosts) {
  if (!job.torus.empty()) {
    cluster.torus.shape = job.torus;
    cluster.torus.hosts.resize(
        std::reduce(job.torus.begin(), job.torus.end(), 1, std::multiplies()));
    std::iota(cluster.torus.hosts.begin(), cluster.torus.hosts.end(), 0);
  }
  cluster.hosts.resize(std::max<size_t>(hosts, cluster.torus.hosts.size()));
  cluster.racks.resize(job.racks);
  cluster.sites.resize(job.sites);
  const int64_t racks = job.racks != 0 ? job.racks : hosts;
  for (int host = 0; host < hosts; ++host) {
    const int64_t rack = host * racks / hosts;
    if (job.racks > 0) cluster.racks[rack].hosts.push_back(host);
    if (job.sites > 0) cluster.sites[rack * job.sites / racks].hosts.push_back(host);
  }
}

}  // namespace

Layout layout_of(const JobShape& job) {
  ClusterFile cluster;
  if (!job.cluster_file.empty()) cluster = read_cluster_file(job.cluster_file);
  const int hosts = count_hosts(job, cluster);
  if (cluster.hosts.empty()) add_hosts(cluster, job, hosts);
  amend(cluster.default_link, job.link);
  amend(cluster.between_racks, job.rack_link);
  amend(cluster.between_sites, job.site_link);

  Layout layout{
      .ranks_per_cpu = job.ranks_per_cpu, .shared_memory = job.shared_memory, .rdma = job.rdma};
  for (int host = 0; host < hosts; ++host) {
    const int64_t ranks = job.ranks_per_host[host % job.ranks_per_host.size()];
    if (layout.size() + ranks > kMostRanks) refuse("the job has more than {} ranks", kMostRanks);
    for (int64_t local = 0; local < ranks; ++local) {
      layout.host_of_rank.push_back(host);
      layout.numa_node_of_rank.push_back(static_cast<int>(local * job.numa_nodes / ranks));
    }
  }
  layout.place_in(cluster, layout.host_of_rank);
  return layout;
}

}  // namespace convoke::tool
