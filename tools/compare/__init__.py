"""The peer benchmark: Convoke against Open MPI, UCC, MPICH and Gloo, in one timing loop."""


class CompareError(Exception):
    """A failure whose message is all that the user needs."""
