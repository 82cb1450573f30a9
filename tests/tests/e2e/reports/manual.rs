//! The manual's examples are what the commands print, and its links lead somewhere.
//!
//! An example is a `console` block, whose commands start with `$ ` and run in the repository.
//! `BRR_BLESS=1` writes their output into the page.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use brr_tests::{binary, output, repository};

use super::tests;

tests! {
    the_manual_s_examples_are_what_is_printed,
    the_manual_s_links_lead_somewhere,
}

const FENCE: &str = "```console\n";

fn pages() -> Result<Vec<PathBuf>> {
    let docs = fs::read_dir(repository().join("docs"))?.map(|entry| Ok(entry?.path()));
    let mut pages = docs.collect::<Result<Vec<_>>>()?;
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));
    Ok(pages)
}

fn the_manual_s_examples_are_what_is_printed() -> Result<()> {
    let mut examples = 0;
    for path in pages()? {
        let page = fs::read_to_string(&path)?;
        let mut parts = page.split(FENCE);
        let mut fresh = parts.next().unwrap_or_default().to_owned();
        for (block, rest) in parts.filter_map(|part| part.split_once("```")) {
            fresh += FENCE;
            for line in block.lines().filter(|line| line.starts_with("$ brr-analyze ")) {
                let mut command = Command::new(binary("brr-analyze")?);
                command
                    .args(line.split(' ').skip(2))
                    .current_dir(repository())
                    .env("COLUMNS", "100");
                fresh += &format!("{line}\n{}", output(&mut command)?.success()?);
                examples += 1;
            }
            fresh += &format!("```{rest}");
        }
        if page != fresh && std::env::var_os("BRR_BLESS").is_some() {
            fs::write(&path, &fresh)?;
        } else {
            let differing = page.lines().zip(fresh.lines()).find(|pair| pair.0 != pair.1);
            assert!(
                page == fresh,
                "{} is stale at {differing:?}; BRR_BLESS=1 mends it",
                path.display()
            );
        }
    }
    assert!(examples >= 3, "{examples}");
    Ok(())
}

fn the_manual_s_links_lead_somewhere() -> Result<()> {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|&c| c.is_alphanumeric() || "- _".contains(c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for path in pages()? {
        let page = fs::read_to_string(&path)?;
        let links = page.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            if !target.exists() || !heading.is_empty() && !has_heading(fs::read_to_string(&target)?)
            {
                broken.push(format!("{link} in {}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    Ok(())
}
