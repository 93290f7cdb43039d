# shellcheck shell=bash disable=SC2154
# The real launchers.
if $all; then
  install_packages openmpi-bin mpich
  # Installing Slurm would add users and start services, so it is only unpacked.
  unpack_packages "$cache/slurm" slurmctld slurmd slurm-client slurm-wlm-basic-plugins
fi
