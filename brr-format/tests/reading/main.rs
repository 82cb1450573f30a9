//! The reader, on synthetic recordings whose contents are known by construction.

mod damage;
mod forged;
mod live;
mod synthetic;
mod truth;
mod wrappings;
