ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
"""Put before a command, it runs that in a network namespace with only loopback, so it can reach nothing else."""
