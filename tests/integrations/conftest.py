# These need an environment of their own. Naming the folder, as `make test-consumers` does, runs them.
collect_ignore = ["consumers"]
