from tests.verify.conftest import done

__all__ = ["done"]
