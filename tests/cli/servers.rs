//! A command as the load on a server.
