# The convoke command.
