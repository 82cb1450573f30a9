//! Latency and counter deltas between a begin and an end.

crate::schema::tables! {}
