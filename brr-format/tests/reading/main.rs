//! The reader, on synthetic recordings whose contents are known by construction.

mod damage;
mod forged;
mod live;
mod own;
mod synthetic;
mod truth;
mod wrappings;
