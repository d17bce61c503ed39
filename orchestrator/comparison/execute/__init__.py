"""Carries out a comparison's runs, here or on a cluster."""
