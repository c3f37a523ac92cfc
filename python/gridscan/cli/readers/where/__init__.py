"""Row selection with `--where`."""
