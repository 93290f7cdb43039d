# shellcheck shell=bash disable=SC2154
# The real launchers.
if $all; then
  install_packages openmpi-bin mpich
  # Installing Slurm would add users and start services, so it is only unpacked.
  unpack_packages "$cache/slurm" slurmctld slurmd slurm-client slurm-wlm-basic-plugins
  # conda-forge's torchrun is much newer than Debian's, and quicker to install.
  if ! command -v micromamba >/dev/null; then
    install_packages python3-torch
  elif [[ ! -x $cache/torch/bin/torchrun ]]; then
    say "Installing PyTorch into $cache/torch"
    micromamba create -q -y -p "$cache/torch" -c conda-forge pytorch-cpu 'libblas=*=*openblas' >&2
  fi
fi
