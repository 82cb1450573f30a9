//! Answers questions about brr recordings.
//!
//! The layers are `code`, `model`, `sql`, `reports`, `render` and `commands`, and each uses only
//! those before it. `inputs` and `destination` open files for the commands, and any layer may use
//! `parallel`, `spelling` and `units`.

mod code;
mod commands;
mod destination;
mod inputs;
mod model;
mod parallel;
mod render;
mod reports;
mod spelling;
mod sql;
mod units;

use std::io;
use std::process::ExitCode;

/// Planning a query is mostly allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    match commands::run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            render::error(&error);
            ExitCode::from(2)
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_layer_uses_only_those_before_it() {
        let layers =
            ["code", "model", "sql", "reports", "render", "inputs", "destination", "commands"];
        for (position, layer) in layers.iter().enumerate().take(5) {
            let pattern = format!("{}/src/{layer}/**/*.rs", env!("CARGO_MANIFEST_DIR"));
            let files: Vec<_> = glob::glob(&pattern).unwrap().flatten().collect();
            assert!(!files.is_empty(), "{layer}");
            for file in files {
                let text = std::fs::read_to_string(&file).unwrap();
                let is_used = |later: &&&str| text.contains(&format!("crate::{later}"));
                assert_eq!(layers[position + 1..].iter().find(is_used), None, "{file:?}");
                assert!(position > 1 || !text.contains("datafusion::"), "{file:?}");
            }
        }
    }
}
