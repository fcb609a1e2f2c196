"""A module for each protocol. It translates requests to the service, and speech to what its clients expect."""
