"""`qtts serve`. Each of `protocols/` translates to `service.py`, which speaks through the public interface."""
