# shellcheck shell=bash disable=SC2154
# promtool. Installing Prometheus would add a user and start a service, so it is only unpacked.
if $all; then
  unpack_packages "$cache/prometheus" prometheus
fi
