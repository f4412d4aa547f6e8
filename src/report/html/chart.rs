//! A line chart on a log scale. The lines are SVG that stretches; the text is HTML, so it keeps its size.

use crate::metrics::Metric;
use itertools::Itertools;
use maud::{Markup, html};

pub struct Chart<'a> {
    pub title: &'a str,
    /// Says how values are written.
    pub metric: Metric,
    /// One name for each position along the x axis.
    pub columns: &'a [String],
    /// Positions from 0 to 1, with their labels.
    pub ticks: &'a [(f64, String)],
    pub marks: &'a [Mark],
    /// Each strategy's name and its value in each column.
    pub lines: Vec<(&'a str, Vec<Option<f64>>)>,
    /// Whether a value holds across its column, as for a second, or is a point in the middle of it.
    pub stepped: bool,
}

/// An event, from 0 to 1 along the x axis.
pub struct Mark {
    pub from: f64,
    pub to: f64,
    pub label: String,
}

/// Logarithmic from `unit` up, with zero at the bottom.
struct Scale {
    unit: f64,
    decades: i32,
}

impl Scale {
    const MOST_DECADES: i32 = 8;

    fn fitting(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) = values.filter(|&value| value > 0.0).minmax().into_option().unwrap_or((1.0, 1.0));
        let top = libm::log10(high).ceil() as i32;
        let bottom = (libm::log10(low).floor() as i32).max(top - Self::MOST_DECADES);
        Self { unit: libm::exp10(bottom.into()), decades: top - bottom }
    }

    /// From 0 to 100.
    fn height(&self, value: f64) -> f64 {
        let steps = if value < self.unit { 0.5 * value / self.unit } else { 0.5 + libm::log10(value / self.unit) };
        100.0 * steps / (0.5 + f64::from(self.decades))
    }

    fn ticks(&self) -> impl Iterator<Item = f64> {
        [0.0].into_iter().chain((0..=self.decades).map(|decade| self.unit * libm::exp10(decade.into())))
    }
}

impl Chart<'_> {
    pub fn render(&self) -> Markup {
        let scale = Scale::fitting(self.lines.iter().flat_map(|(_, values)| values.iter().flatten().copied()));
        let width = self.columns.len();
        html! {
            figure {
                figcaption { (self.title) }
                div.plot {
                    @for tick in scale.ticks() {
                        div.rule style=(format!("bottom:{:.1}%", scale.height(tick))) { span { (self.metric.show(Some(tick))) } }
                    }
                    @for (index, Mark { from, to, label }) in self.marks.iter().enumerate() {
                        div.mark.early[*from < 0.2] style=(format!("left:{:.2}%;width:{:.2}%;--row:{}", from * 100.0, (to - from) * 100.0, index % 3)) {
                            span { (label) }
                        }
                    }
                    @for (index, (_, values)) in self.lines.iter().enumerate() {
                        svg class={ "s" (index) } viewBox={ "0 0 " (width) " 100" } preserveAspectRatio="none" aria-hidden="true" {
                            path d=(self.path(values, &scale)) {}
                        }
                    }
                    div.columns { @for (column, name) in self.columns.iter().enumerate() {
                        div.late[2 * column >= width] { aside {
                            b { (name) }
                            @for (index, (strategy, values)) in self.lines.iter().enumerate() {
                                p class={ "s" (index) } { (strategy) b { (self.metric.show(values[column])) } }
                            }
                        } }
                    } }
                }
                (axis(self.ticks))
            }
        }
    }

    fn path(&self, values: &[Option<f64>], scale: &Scale) -> String {
        let mut path = String::new();
        for (column, value) in values.iter().enumerate() {
            let Some(value) = value else { continue };
            let (y, joined) = (100.0 - scale.height(*value), column > 0 && values[column - 1].is_some());
            path += &match (self.stepped, joined) {
                (true, true) => format!("V{y:.1}h1"),
                (true, false) => format!("M{column} {y:.1}h1"),
                (false, true) => format!("L{column}.5 {y:.1}"),
                // A line of no length still gets its round caps, so a lone point shows.
                (false, false) => format!("M{column}.5 {y:.1}h0"),
            };
        }
        path
    }
}

pub fn axis(ticks: &[(f64, String)]) -> Markup {
    html! { div.axis { @for (at, label) in ticks { span style=(format!("left:{:.2}%", at * 100.0)) { (label) } } } }
}
