"""From a config to a frozen plan of jobs. This runs in every build, so it imports no Arrow."""
