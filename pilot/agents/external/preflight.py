def installed_version(*a): return None
