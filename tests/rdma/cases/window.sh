# shellcheck shell=bash disable=SC2030,SC2031,SC2034,SC2154
# Long calls on a long path.

# far_apart DELAY: each rank seems to have a host of its own, and every packet takes that long. The
# ranks' sockets use the loopback interface, and tell them how large a window they need.
far_apart() {
  cat >own-host <<'SCRIPT'
echo "$$" >"boot$$"
mount --bind "boot$$" /proc/sys/kernel/random/boot_id
exec "$@"
SCRIPT
  settings=("${two_devices[@]/%/ unshare --mount sh own-host}")
  export CONVOKE_TRANSPORTS=verbs
  shape delay "$1" limit 100000
  tc qdisc replace dev lo root netem delay "$1"
  trap 'tc qdisc del dev rail0 root; tc qdisc del dev rail1 root; tc qdisc del dev lo root' EXIT
}

# A tile has 256 KiB, and is two writes. A sender that waits for any of its first 16 tiles hangs.
test_window_is_full_of_writes() {
  local operation
  far_apart 10ms
  like_hardware long_path
  for operation in broadcast allreduce send; do
    job 2 "$long_calls" $operation 12 0
    expect_figure "most writes in flight" ">= 32" rank0
    expect_figure "most bytes in flight" ">= 4 << 20" rank0
  done
}

test_window_of_partial_sums_is_copied_only_under_a_memlock_limit() {
  far_apart 1ms
  like_hardware ""
  CONVOKE_ALGORITHM=ring job 3 "$long_calls" reduce_scatter 6 0
  expect_figure writes ">= 32" rank0 rank1 rank2
  expect_figure "bytes written from a copy" "== 0" rank0 rank1 rank2

  ulimit -l 65536
  CONVOKE_ALGORITHM=ring job 3 "$long_calls" reduce_scatter 6 0
  expect_figure "bytes written from a copy" "> 0" rank0 rank1 rank2
}

# run_ib_write_bw OPTION...: moves 128 MiB in tiles, and sets `rate` in MiB/s. Its usual timeout for
# an acknowledgement would have it send packets again in this slow guest.
run_ib_write_bw() {
  local options=(--gid-index=1 --size=262144 --qp=2 --iters=256 --tx-depth=32 --qp-timeout=19
    --CPU-freq "$@")
  ib_write_bw --ib-dev=rxe1 "${options[@]}" >server 2>&1 &
  until [[ $(ss -Hltn sport = 18515) ]]; do
    kill -0 $!
    sleep 0.2
  done
  ib_write_bw --ib-dev=rxe0 "${options[@]}" 127.0.0.1 >client 2>&1
  wait $!
  expect " 262144 +[0-9]+ +[0-9.]+ +([0-9.]+)" client
  rate=${BASH_REMATCH[1]}
}

# Soft-RoCE keeps only 128 packets in flight on each queue pair, so the peer gets two, as Convoke
# has. An allreduce of two ranks moves the buffer's size each way, and is set against both ways.
measure_window() {
  local operation rate one_way each_way peer
  far_apart 10ms
  run_ib_write_bw
  one_way=$rate
  run_ib_write_bw --bidirectional
  each_way=$(awk '{ print $1 / 2 }' <<<"$rate")
  echo "ib_write_bw: $one_way MiB/s one way, and $each_way MiB/s each way at once" >figures
  for operation in broadcast send allreduce; do
    job 2 "$long_calls" $operation 32 4
    expect "rate: ([0-9.]+)" rank1
    [[ $operation == allreduce ]] && peer=$each_way || peer=$one_way
    awk -v name=$operation -v rate="${BASH_REMATCH[1]}" -v peer="$peer" \
      'BEGIN { printf "%s: %s MiB/s, %.0f%% of that\n", name, rate, 100 * rate / peer }' >>figures
  done
}
