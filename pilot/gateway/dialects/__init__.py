"""The wire formats that a gateway may speak."""
