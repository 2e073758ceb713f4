"""Registrations as they are stored: frozen designs, tasks and schedules."""
