//! The instructions of recorded programs, translated and native.
