"""Prospective, paired, pre-registered experiments on coding agents."""
