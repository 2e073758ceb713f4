from pilot.parallel import GRACE_S, Interrupted, run_all

__all__ = ["GRACE_S", "Interrupted", "run_all"]
