//! The ratios as bars.

use super::ratios::Row;

const LEFT: f64 = 330.0;
/// The length of a ratio of 1.
const UNIT: f64 = 300.0;
const LONGEST: f64 = 1.5;
const STEP: usize = 26;
const TOP: usize = 64;

/// An SVG of the rows that have a target, other than those in which neither operator has a cost.
pub(super) fn draw(rows: &[Row]) -> String {
    let rows: Vec<&Row> = rows
        .iter()
        .filter(|row| row.target.is_some() && !row.measure.starts_with("Writes after"))
        .collect();
    let bottom = TOP + rows.len() * STEP;
    let rival = LEFT + UNIT;
    let bars = rows.iter().enumerate().map(|(index, row)| {
        let top = TOP + index * STEP;
        let colour = if row.is_missed() { "#c8553d" } else { "#2a7f9e" };
        let length = row.ratio().min(LONGEST) * UNIT;
        let target = LEFT + row.target.unwrap_or_default() * UNIT;
        let measure = row.measure.split(" (").next().unwrap_or_default();
        let baseline = top + 14;
        let objects = if measure.contains("no objects") {
            String::new()
        } else {
            format!(", {} objects", row.objects)
        };
        format!(
            r##"<text x="{}" y="{baseline}" text-anchor="end">{measure}{objects}</text>
<rect x="{LEFT}" y="{top}" width="{length:.0}" height="18" fill="{colour}"/>
<text x="{}" y="{baseline}" fill="#fff">{:.2}</text>
<path d="M{target:.0} {}v22" stroke="#000" stroke-width="2"/>
"##,
            LEFT - 8.0,
            LEFT + 5.0,
            row.ratio(),
            top - 2
        )
    });
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="800" height="{}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" font-size="15" font-weight="bold">Kubewright's cost, as a ratio to a hand-tuned client-go operator's</text>
<text x="16" y="42">Shorter is better. A black mark is the target, and a red bar misses it.</text>
{}<path d="M{rival} {}V{bottom}" stroke="#555" stroke-dasharray="4 3"/>
<text x="{rival}" y="{}" text-anchor="middle">client-go = 1</text>
</svg>
"##,
        bottom + 24,
        String::from_iter(bars),
        TOP - 6,
        bottom + 14
    )
}
