# shellcheck shell=bash disable=SC2034,SC2119,SC2120,SC2154
# What the guest's cases share. Starting a program is slow here, so these are mostly built-ins.

export PATH=$PATH:/usr/sbin:/sbin
export CONVOKE_TIMEOUT=120s CONVOKE_INTERFACES=rail0 TEST_EMULATED=1
export XDG_CONFIG_HOME=/run/config # for the secret file

rank=$build/tests/rdma/rdma_rank
long_calls=$build/tests/rdma/rdma_long_calls
collectives=$build/tests/abi/collectives
transport_suite=$build/tests/transports/test_transports
verbs_suite=$build/tests/rdma/test_rdma
convoke=$build/bin/convoke

# Ranks take these by turns. Each is a list of NAME=VALUE, and perhaps a program to run under.
settings=("")
one_device=(CONVOKE_RDMA_DEVICES=rxe0)
two_devices=(CONVOKE_RDMA_DEVICES=rxe0 CONVOKE_RDMA_DEVICES=rxe1)

fail() {
  echo "$*"
  exit 1
}

# start SIZE COMMAND...: starts a job. Rank N writes to the file rankN.
start() {
  local size=$1 index
  pids=()
  for ((index = 0; index < size; index++)); do
    # shellcheck disable=SC2086  # a list of words
    env CONVOKE_RANK=$index CONVOKE_SIZE="$size" CONVOKE_STORE=tcp://198.51.100.1:29400 \
      ${settings[index % ${#settings[@]}]} "${@:2}" >"rank$index" 2>&1 &
    pids+=($!)
  done
}

# finish [STATUS...]: waits for the job, whose ranks must exit with these. The default is 0.
finish() {
  local wanted=("$@") index status wrong=
  for index in "${!pids[@]}"; do
    status=0
    wait "${pids[index]}" || status=$?
    ((status == ${wanted[index]:-0})) || wrong+="rank $index exited with $status. "
  done
  [[ -z $wrong ]] || fail "$wrong"
}

job() {
  start "$@"
  finish
}

# expect REGEX FILE...
expect() {
  local file
  for file in "${@:2}"; do
    [[ $(<"$file") =~ $1 ]] || fail "$file lacks: $1"
  done
}

# expect_warnings COUNT FILE...
expect_warnings() {
  local file
  for file in "${@:2}"; do
    [[ $(grep -ci warning "$file") == "$1" ]] || fail "$file does not have $1 warnings"
  done
}

# await REGEX FILE
await() {
  local limit=$((SECONDS + 120))
  until [[ -e $2 && $(<"$2") =~ $1 ]]; do
    ((SECONDS < limit)) || fail "$2 never had: $1"
    sleep 0.2
  done
}

# counter DEVICE NAME: one of the device's own counters.
counter() { echo "$(<"/sys/class/infiniband/$1/ports/1/hw_counters/$2")"; }

# carried_by "DEVICE..." PACKETS COMMAND...: each device must receive that many meanwhile.
carried_by() {
  local device
  local -A before
  for device in $1; do before[$device]=$(counter "$device" rcvd_pkts); done
  "${@:3}"
  for device in $1; do
    local packets=$(($(counter "$device" rcvd_pkts) - ${before[$device]}))
    ((packets >= $2)) || fail "$device received $packets packets, not $2"
  done
}

# like_hardware QUIRKS: what starts from now on runs under the wrapper in hardware/verbs.cpp.
like_hardware() {
  local index
  for index in "${!settings[@]}"; do
    settings[index]="LD_PRELOAD=$build/tests/rdma/libhardware_verbs.so HARDWARE=$1 ${settings[index]}"
  done
}

# expect_figure WHAT CONDITION FILE...: one of that wrapper's figures, and such as ">= 8".
expect_figure() {
  local file
  for file in "${@:3}"; do
    expect "hardware: $1 ([0-9]+)" "$file"
    (("${BASH_REMATCH[1]} $2")) || fail "$file has $1 ${BASH_REMATCH[1]}, not $2"
  done
}

# shape NETEM_OPTION...: applies to the link between rxe0 and rxe1, until the case ends.
shape() {
  trap 'tc qdisc del dev rail0 root; tc qdisc del dev rail1 root' EXIT
  tc qdisc replace dev rail0 root netem "$@"
  tc qdisc replace dev rail1 root netem "$@"
}

# Adds the devices left and right, joined by a switch, until the case ends. Unlike rxe0 and rxe1,
# either can go down alone. They have no IP address until `address_switched_devices`.
add_switched_devices() {
  trap remove_switched_devices EXIT
  local side
  {
    echo link add switch up type bridge
    for side in left right; do
      echo link add "$side-port" mtu 9000 master switch up type veth peer name $side mtu 9000
      echo link set $side up
    done
  } | ip -batch -
  for side in left right; do rdma link add $side type rxe netdev $side; done
  settings=(CONVOKE_RDMA_DEVICES=left CONVOKE_RDMA_DEVICES=right)
}

remove_switched_devices() {
  rdma link delete left
  rdma link delete right
  ip -batch - <<<$'link delete left\nlink delete right\nlink delete switch'
}

address_switched_devices() {
  ip -batch - <<<$'address add 203.0.113.1/24 dev left\naddress add 203.0.113.2/24 dev right'
}
