"""Tensor-parallel generation with SmolLM2-135M beside Gloo, with three ranks on this host."""
# programs: convoke_tool

import torch_race

if __name__ == "__main__":
    # The model has three key-value heads, so it divides only among three ranks.
    torch_race.main(__doc__, "generation", size=3)
