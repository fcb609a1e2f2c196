"""`qtts serve`. Each protocol translates to `service.py`, which speaks through the public interface."""
