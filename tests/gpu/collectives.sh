#!/usr/bin/env bash
# collectives.sh CONVOKE COLLECTIVES [small]
#
# Runs the collective suite of tests/abi on GPU memory, with whichever libcuda.so.1 is found, and
# checks which paths the data took. `small` runs one job.
set -euo pipefail
convoke=$1 collectives=$2
export CONVOKE_INTERFACES=lo CONVOKE_TIMEOUT=120s

# job TRANSPORT MEMORY PATHS [ARGUMENT...]: MEMORY has a letter for each rank.
job() {
  local transport=$1 memory=$2 wanted=$3 output paths
  echo "== ${CUDA_LAUNCH_BLOCKING:+with blocking launches, }$memory over $transport${SIMULATED_CUDA_WITHOUT:+ without $SIMULATED_CUDA_WITHOUT}: ${*:4}"
  output=$(CONVOKE_TRANSPORTS=$transport COLLECTIVES_MEMORY=$memory SIMULATED_CUDA_SEED=$((++seed)) \
    "$convoke" run -n ${#memory} -- "$collectives" "${@:4}")
  paths=$({ grep -ow 'ipc\|direct\|staged' <<<"$output" || true; } | sort -u | xargs)
  if [[ $(grep -c 'passed:' <<<"$output") != "${#memory}" || $paths != "$wanted" ]]; then
    printf 'wanted the paths "%s", but the job said:\n%s\n' "$wanted" "$output" >&2
    exit 1
  fi
}

# kill_a_rank TRANSPORT: once GPU memory is moving. The others must get their streams back, and say
# who it was.
kill_a_rank() {
  local rank pids=() calls=() limit=$((SECONDS + 120))
  echo "== a rank is killed, over $1"
  for _ in {1..2000}; do calls+=(allreduce); done
  for rank in 0 1 2; do
    : >"$logs/$rank"
    CONVOKE_RANK=$rank CONVOKE_SIZE=3 CONVOKE_STORE=file://$logs/store CONVOKE_TRANSPORTS=$1 \
      CONVOKE_LOG=info COLLECTIVES_MEMORY=d "$collectives" 4000000 "${calls[@]}" >>"$logs/$rank" 2>&1 &
    pids+=($!)
  done
  disown "${pids[1]}"
  until [[ $(grep -l 'reaches rank' "$logs"/[012] | wc -l) == 3 ]] || ((SECONDS > limit)); do
    sleep 0.05
  done
  kill -KILL "${pids[1]}"
  for rank in 0 2; do
    if wait "${pids[rank]}" || ! grep -q 'CONVOKE_ERROR_PEER_LOST: allreduce.* rank 1 ' "$logs/$rank"; then
      tail "$logs"/[012] >&2
      exit 1
    fi
  done
}

logs=$(mktemp -d)
trap 'rm -r "$logs"' EXIT
seed=0
large=(allreduce reduce scan broadcast reduce_scatter allgather alltoall alltoallv gather send)

if [[ ${3:-} == small ]]; then
  job shm dd 'ipc staged' quick
  exit
fi

job shm dd 'ipc staged'
job shm dhm 'ipc staged'
job tcp dd staged
job tcp pdh staged
job shm ddddd 'ipc staged' quick
job tcp ddhd staged quick
job shm d '' quick

# Several wide tiles in each block.
job shm dd ipc 35000000 allreduce
job shm ddd ipc 4000000 "${large[@]}"
job tcp ddd staged 4000000 "${large[@]}"

CUDA_LAUNCH_BLOCKING=1 job shm dd 'ipc staged' quick

kill_a_rank shm
kill_a_rank tcp

if [[ ${SOAK:-} == 1 ]]; then
  listed=$(CONVOKE_ALGORITHM=unheard_of "$collectives" 2>&1 || true)
  listed=${listed#*accepts auto, }
  for algorithm in ${listed//,/}; do
    CONVOKE_ALGORITHM=$algorithm job shm ddddd 'ipc staged'
    CONVOKE_ALGORITHM=$algorithm job tcp ddhmd staged
  done
fi

# A real driver cannot be told to lose a feature.
if [[ -v ON_SIMULATED_CUDA ]]; then
  # So many ranks get their memory peer by peer. On a real GPU each would need its own context.
  job shm "$(printf 'd%.0s' {1..66})" staged 20000 allreduce gather send
  SIMULATED_CUDA_WITHOUT=ipc job shm dd staged 2000000 allreduce send
  SIMULATED_CUDA_WITHOUT=peer job shm dd staged 2000000 allreduce send
  SIMULATED_CUDA_WITHOUT=peer SIMULATED_CUDA_DEVICES=1 job shm dd ipc 2000000 allreduce send
fi
