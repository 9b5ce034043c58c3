# In its container, the servers must be reachable by Prometheus.
address: 0.0.0.0
