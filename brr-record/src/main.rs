mod binary;
mod events;
mod sources;

fn main() {}
