"""Evidence that leaves the project or its keeping: bundles, timestamps, verification, expiry."""
