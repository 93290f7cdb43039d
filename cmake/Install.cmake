# The installed files.
