"""Times Convoke, its peers and plain TCP on networks that the cluster harness makes."""

CONVOKE = "convoke"
GLOO = "gloo"
OPEN_MPI = "ompi"
YARDSTICK = "tcp"
PEERS = (GLOO, OPEN_MPI)
TITLES = {CONVOKE: "Convoke", GLOO: "Gloo", OPEN_MPI: "Open MPI", YARDSTICK: "Plain TCP"}
