"""Sandboxes that are pods in a Kubernetes cluster. Only `cluster.py` imports its client."""
