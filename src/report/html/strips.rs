//! A chart with one strip for each strategy, all on one scale, so that no strategy hides another.
//!
//! The shapes are SVG that stretches, and the text is HTML, which keeps its size on any screen.

use super::{colour, pen};
use itertools::Itertools;
use maud::{Markup, html};
use std::fmt::Write;

pub struct Chart<'a> {
    pub title: &'a str,
    pub scale: Scale,
    pub show: &'a dyn Fn(f64) -> String,
    /// Labels along the bottom, and along the top. Each is at a place from 0 to 1.
    pub ticks: &'a [(f64, String)],
    /// In rows, so that none hides another.
    pub flags: &'a [Vec<(f64, String)>],
    /// Whether each bar has its value written on it, for which there must be few.
    pub is_labelled: bool,
    pub strips: Vec<Strip<'a>>,
}

pub struct Strip<'a> {
    pub name: &'a str,
    /// What matters most in it, in words.
    pub remark: String,
    /// One for each column.
    pub bars: Vec<Option<Bar>>,
    /// Stretches to shade, from 0 to 1.
    pub shaded: Vec<(f64, f64)>,
}

impl Strip<'_> {
    fn is_empty(&self) -> bool {
        self.bars.iter().flatten().all(|bar| bar.value == 0.0)
    }
}

/// In words: the first of the highest bars, and where it is.
pub fn highest(bars: &[Option<Bar>], show: impl Fn(f64) -> String) -> String {
    match bars.iter().flatten().rev().minmax_by(|a, b| a.value.total_cmp(&b.value)).into_option() {
        Some((low, high)) if low.value == high.value => format!("{} throughout", show(high.value)),
        Some((_, high)) => {
            let is_tied = bars.iter().flatten().filter(|bar| bar.value == high.value).nth(1).is_some();
            format!("peak {}{} {}", show(high.value), if is_tied { ", first" } else { "" }, high.place)
        }
        None => "not measured".into(),
    }
}

pub struct Bar {
    pub value: f64,
    /// Where or when it is, for a pointer that rests on it.
    pub place: String,
}

pub enum Scale {
    /// From 0 to 100%.
    Share,
    /// Logarithmic from `unit` up, with zero at the bottom.
    Log { unit: f64, decades: f64 },
}

impl Scale {
    const MOST_DECADES: f64 = 8.0;
    /// Of the height of a decade: the room for all that is below `unit`.
    const FLOOR: f64 = 0.5;

    pub fn fitting(strips: &[Strip]) -> Self {
        let values = strips.iter().flat_map(|strip| strip.bars.iter().flatten()).map(|bar| bar.value);
        let (low, high) = values.filter(|&value| value > 0.0).minmax().into_option().unwrap_or((1.0, 1.0));
        let top = libm::log10(high);
        let bottom = libm::log10(low).max(top - Self::MOST_DECADES).floor();
        Self::Log { unit: libm::exp10(bottom), decades: top - bottom }
    }

    /// From 0 to 100. Whatever is above zero is high enough to see.
    fn height(&self, value: f64) -> f64 {
        let share = match *self {
            Self::Share => value,
            Self::Log { unit, decades } => {
                let steps =
                    if value < unit { Self::FLOOR * value / unit } else { Self::FLOOR + libm::log10(value / unit) };
                steps / (Self::FLOOR + decades)
            }
        };
        if value > 0.0 { (100.0 * share).max(3.0) } else { 0.0 }
    }

    /// As many as have room for a label, from the top.
    fn lines(&self) -> Vec<f64> {
        match *self {
            Self::Share => vec![1.0, 0.5],
            Self::Log { unit, decades } => {
                let whole = (decades + 1e-9) as u32;
                let powers = (0..=whole).rev().step_by(((decades + Self::FLOOR) / 3.5).ceil() as usize);
                powers.map(|power| unit * libm::exp10(power.into())).collect()
            }
        }
    }
}

impl Chart<'_> {
    pub fn render(&self) -> Markup {
        if self.strips.iter().all(Strip::is_empty) {
            let is_measured = self.strips.iter().flat_map(|strip| &strip.bars).any(Option::is_some);
            return html! { p { b { (self.title) } @if is_measured { ". It is zero throughout." } @else { ". Nothing was measured." } } };
        }
        html! {
            figure.labelled[self.is_labelled] {
                figcaption { (self.title) @if matches!(self.scale, Scale::Log { .. }) { " " span.faint { "(log scale)" } } }
                @for row in self.flags.iter().rev() { (labels("flags", row)) }
                @for (index, strip) in self.strips.iter().enumerate() {
                    div.strip.(colour(strip.name)) {
                        p { (pen::strategy(strip.name)) " " span.faint { (strip.remark) } }
                        @if self.is_labelled || !strip.is_empty() { (self.plot(strip)) }
                    }
                    // A long chart repeats its axis, so that one is always in sight.
                    @if index % 6 == 5 && index + 3 < self.strips.len() { (labels("axis", self.ticks)) }
                }
                (labels("axis", self.ticks))
            }
        }
    }

    fn plot(&self, Strip { bars, shaded, .. }: &Strip) -> Markup {
        let width = bars.len();
        let shown = || bars.iter().enumerate().filter_map(|(column, bar)| Some((column, bar.as_ref()?)));
        html! {
            div.plot {
                @for line in self.scale.lines() {
                    div.rule style=(format!("bottom:{:.1}%", self.scale.height(line))) { span { ((self.show)(line)) } }
                }
                @for (from, to) in shaded { div.mark style=(format!("left:{:.2}%;width:{:.2}%", from * 100.0, (to - from) * 100.0)) {} }
                svg viewBox={ "0 0 " (width) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                    path d=(self.outline(shown())) {}
                    @for (column, Bar { value, place }) in shown().filter(|(_, bar)| bar.value > 0.0) {
                        rect x=(column) width="1" height="100" { title { ((self.show)(*value)) " " (place) } }
                    }
                }
                @if self.is_labelled { @for (column, bar) in shown() {
                    @let place = format!("left:{:.2}%;bottom:{:.0}%", 100.0 * (column as f64 + 0.5) / width as f64, self.scale.height(bar.value));
                    b style=(place) { ((self.show)(bar.value)) }
                } }
            }
        }
    }

    fn outline<'a>(&self, bars: impl Iterator<Item = (usize, &'a Bar)>) -> String {
        let (gap, mut path) = (if self.is_labelled { 0.2 } else { 0.0 }, String::new());
        for (column, bar) in bars.filter(|(_, bar)| bar.value > 0.0) {
            let (left, top) = (column as f64 + gap, 100.0 - self.scale.height(bar.value));
            let _ = write!(path, "M{left} 100V{top:.1}h{}V100", 1.0 - 2.0 * gap);
        }
        path
    }
}

fn labels(class: &str, labels: &[(f64, String)]) -> Markup {
    html! { div class=(class) { @for (at, label) in labels { span style=(format!("left:{:.2}%", at * 100.0)) { (label) } } } }
}
