"""Help with starting out: a new project, a diagnosis, and a demonstration."""
