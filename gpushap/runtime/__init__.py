"""Where and how to compute: the device, threads, memory and progress."""
