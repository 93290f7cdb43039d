"""Convoke beside Gloo under PyTorch, from Python, with two ranks on this host."""
# programs: convoke_tool

import torch_race

if __name__ == "__main__":
    torch_race.main(__doc__, "training", size=2)
