"""Turns a comparison's runs into results, a verdict and files."""
