//! Small drawings in SVG, which need no inline style.

use maud::{Html, html};

const HEIGHT: f64 = 40.0;
const STEP: usize = 6;

pub(super) struct Bar {
    pub value: f64,
    /// The part of it that is drawn as a warning.
    pub marked: f64,
    pub label: String,
}

/// From left to right, up to `ceiling` or the highest.
pub(super) fn bars(title: &str, bars: &[Bar], ceiling: Option<f64>) -> Html {
    let top = bars.iter().map(|bar| bar.value).fold(ceiling.unwrap_or(1.0), f64::max);
    let height = |value: f64| if value > 0.0 { (value / top * HEIGHT).max(1.5) } else { 0.0 };
    html! {
        svg.bars viewBox={ "0 0 " (bars.len() * STEP) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(title) {
            @for (at, bar) in bars.iter().enumerate().filter(|(_, bar)| bar.value > 0.0) {
                g {
                    title { (bar.label) }
                    @for (class, value) in [("value", bar.value), ("marked", bar.marked)] {
                        rect class=(class) x=(at * STEP) y=(format!("{:.1}", HEIGHT - height(value))) width=(STEP - 1) height=(format!("{:.1}", height(value))) {}
                    }
                }
            }
        }
    }
}

/// `part` is from 0 to 1.
pub(super) fn gauge(part: f64, is_alarming: bool) -> Html {
    html! {
        svg.gauge.alarming[is_alarming] role="img" aria-label=(format!("{:.0}%", part * 100.0)) {
            rect width=(format!("{:.1}%", part.clamp(0.0, 1.0) * 100.0)) height="100%" {}
        }
    }
}
