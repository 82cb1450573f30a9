//! The timeline and the histograms.

use anyhow::Result;

use super::markup::{bar, each, escape};
use crate::render;
use crate::render::grid::{self, text};
use crate::reports::Timeline;
use crate::reports::overview::Extent;
use crate::sql::Row;
use crate::sql::Session;

const STEPS: i64 = 120;
/// As many as the style sheet has colours for. The other programs share a grey.
const SERIES: usize = 6;
/// Of those, this many are named under the chart.
const NAMED: usize = 40;

/// Stacked bars, each placed by its time, so that a gap in the recording shows as one.
pub fn timeline(session: &Session, extent: Extent) -> Result<String> {
    let Timeline { steps, programs } = Timeline::new(session, extent, STEPS)?;
    let peak = steps.iter().map(|step| step.number("cpu_pct")).fold(0.0, f64::max);
    if peak <= 0.0 {
        return Ok(String::new());
    }
    let total = |values: &[f64]| values.iter().sum::<f64>();
    let mut programs: Vec<_> = programs.into_iter().filter(|entry| total(&entry.1) > 0.0).collect();
    programs.sort_by(|a, b| total(&b.1).total_cmp(&total(&a.1)).then(a.0.cmp(&b.0)));
    let others = programs.split_off(SERIES.min(programs.len()));
    let name = |id: i64| {
        escape(&format!("{} ({id})", session.model().programs.name(id).unwrap_or_default()))
    };
    let merged = (!others.is_empty()).then(|| {
        let names: Vec<_> = others.iter().take(NAMED).map(|other| name(other.0)).collect();
        let rest =
            if others.len() > NAMED { ", and others that brr-analyze timeline lists" } else { "" };
        format!("<p class=\"note\">The {} more are {}{rest}.</p>", others.len(), names.join(", "))
    });
    let mut series: Vec<_> = programs.into_iter().map(|(id, values)| (name(id), values)).collect();
    if !others.is_empty() {
        let sums =
            (0..steps.values.len()).map(|step| others.iter().map(|other| other.1[step]).sum());
        series.push((format!("{} more", others.len()), sums.collect()));
    }

    let percent = |value: f64| render::cell("cpu_pct", &value.into());
    let top = round_up(peak);
    let length = extent.to_ns.saturating_sub(extent.from_ns).max(1) as f64;
    let bars = each(steps.iter().enumerate(), |(index, step)| {
        let shown = || series.iter().enumerate().filter(|part| part.1.1[index] > 0.0);
        let parts = each(shown(), |(color, (_, values))| {
            format!(
                "<i class=\"c{color}\" style=\"height:{:.2}%\"></i>",
                100.0 * values[index] / top
            )
        });
        let values =
            each(shown(), |(_, (name, values))| format!("; {name} {}%", percent(values[index])));
        let left = 100.0 * (step.number("elapsed_ns") - extent.from_ns as f64) / length;
        let width = 100.0 * step.number("duration_ns") / length;
        format!(
            "<button tabindex=\"-1\" style=\"left:{left:.3}%;width:{width:.3}%\" \
             title=\"From {}: {}% of one CPU{values}\">{parts}</button>\n",
            text(step, "elapsed_ns"),
            percent(step.number("cpu_pct")),
        )
    });
    let heights = each([top, top / 2.0, 0.0], |value| format!("<span>{value}%</span>"));
    let times = each(ticks(extent), |(at_ns, label)| {
        format!(
            "<span style=\"left:{:.3}%\">{label}</span>",
            100.0 * (at_ns - extent.from_ns) as f64 / length
        )
    });
    let legend = each(series.iter().enumerate(), |(color, (name, _))| {
        format!("<span><i class=\"c{color}\"></i>{name}</span>")
    });
    Ok(format!(
        "<p class=\"note\">Programs' CPU time, as a percentage of one CPU.</p>\
         <div class=\"chart\"><div class=\"heights\">{heights}</div><div id=\"plot\">{bars}</div>\
         <div class=\"times\">{times}</div></div><p class=\"legend\">{legend}</p>{}\
         <p id=\"step\" class=\"note\">Point at a bar, tap it, or use the arrow keys, for its values.</p>",
        merged.unwrap_or_default(),
    ))
}

/// Up to five round times, each with its label.
fn ticks(extent: Extent) -> Vec<(i64, String)> {
    const UNITS: [(&str, i64, &[i64]); 4] = [
        ("ms", 1_000_000, &[1, 2, 5, 10, 20, 50, 100, 200, 500]),
        ("s", 1_000_000_000, &[1, 2, 5, 10, 15, 30]),
        ("min", 60_000_000_000, &[1, 2, 5, 10, 15, 30]),
        ("h", 3_600_000_000_000, &[1, 2, 6, 12, 24, 168]),
    ];
    let steps =
        UNITS.iter().flat_map(|&(unit, ns, counts)| counts.iter().map(move |n| (unit, ns, n * ns)));
    let length_ns = extent.to_ns.saturating_sub(extent.from_ns);
    let Some((unit, unit_ns, step_ns)) = steps.into_iter().find(|step| length_ns / step.2 < 5)
    else {
        return Vec::new();
    };
    let times = (extent.from_ns / step_ns..=extent.to_ns / step_ns).map(|count| count * step_ns);
    times
        .filter(|&ns| ns >= extent.from_ns)
        .map(|ns| (ns, format!("{} {unit}", ns / unit_ns)))
        .collect()
}

/// The top of an axis: a number that is short to write, and whose half is.
fn round_up(value: f64) -> f64 {
    let exponent = value.log10().floor() as i32 - 1;
    let candidates = [10, 15, 20, 30, 40, 50, 60, 80, 100].into_iter();
    let mut candidates =
        candidates.filter_map(|digits| format!("{digits}e{exponent}").parse().ok());
    candidates.find(|&top| top >= value).unwrap_or(value)
}

/// Rows of `latency_histogram`.
pub fn histogram(title: &str, buckets: &[Row]) -> String {
    let most = buckets.iter().map(|bucket| bucket.number("count")).fold(0.0, f64::max);
    let lines = each(buckets, |&bucket| {
        let (bounds, count) = grid::bucket(bucket);
        let bar = bar(bucket.number("count"), most);
        format!(
            "<tr><td class=\"number note\">{bounds}</td><td class=\"number\">{count}</td><td class=\"bar\" {bar}></td></tr>"
        )
    });
    format!("<figure><figcaption>{}</figcaption><table>{lines}</table></figure>\n", escape(title))
}
