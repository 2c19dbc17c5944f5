//! The readers of the load generators for networks and servers.
