from hypothesis import settings

# Each run tries the same examples, however slow the machine is.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
