//! Plots as SVG, on logarithmic scales.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::table::figure;

pub(crate) const BAYPLAN: RGBColor = RGBColor(0x00, 0x72, 0xB2);
pub(crate) const PEER: RGBColor = RGBColor(0x99, 0x99, 0x99);
const COLOURS: [RGBColor; 3] = [BAYPLAN, RGBColor(0xE6, 0x9F, 0x00), RGBColor(0xD5, 0x5E, 0x00)];
const FONT: (&str, u32) = ("sans-serif", 15);

fn tick(value: f64) -> String {
    figure(value).replace(".0", "")
}

/// One bar for each name, from the top down.
pub(crate) fn bars(file: &Path, unit: &str, bars: &[(String, f64, RGBColor)]) -> Result<()> {
    let (rows, longest) = (u32::try_from(bars.len())?, bars.iter().map(|bar| bar.1).fold(10.0, f64::max));
    let page = SVGBackend::new(file, (760, 70 + 20 * rows)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(12)
        .margin_left(290)
        .x_label_area_size(44)
        .build_cartesian_2d((1.0..longest * 3.0).log_scale(), 0.0..f64::from(rows.max(1)))?;
    let mut mesh = chart.configure_mesh();
    mesh.disable_y_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(FONT)
        .x_label_formatter(&|x| tick(*x))
        .x_desc(unit)
        .draw()?;
    let text = |side| TextStyle::from(FONT).pos(Pos::new(side, VPos::Center));
    for (row, (name, value, colour)) in (0..rows).rev().map(f64::from).zip(bars) {
        chart.draw_series([Rectangle::new(
            [(1.0, row + 0.15), (value.max(1.0), row + 0.85)],
            colour.filled(),
        )])?;
        let [(left, y), (right, _)] = [1.0, value.max(1.0)].map(|x| chart.backend_coord(&(x, row + 0.5)));
        page.draw_text(name, &text(HPos::Right), (left - 6, y))?;
        page.draw_text(&figure(*value), &text(HPos::Left), (right + 5, y))?;
    }
    Ok(page.present()?)
}

pub(crate) fn lines(file: &Path, [x, y]: [&str; 2], lines: &[(&str, Vec<(f64, f64)>)]) -> Result<()> {
    let points = || lines.iter().flat_map(|(_, points)| points);
    let [right, top] =
        points().fold([10.0_f64; 2], |most, point| [most[0].max(point.0), most[1].max(point.1)]);
    let left = points().map(|point| point.0).fold(right, f64::min);
    let page = SVGBackend::new(file, (640, 360)).into_drawing_area();
    page.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&page)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(60)
        .build_cartesian_2d((left / 1.5..right * 1.5).log_scale(), (1.0..top * 3.0).log_scale())?;
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT).label_style(FONT).x_desc(x).y_desc(y);
    mesh.x_label_formatter(&|x| tick(*x)).y_label_formatter(&|y| tick(*y)).draw()?;
    for ((name, points), colour) in lines.iter().zip(COLOURS) {
        let line = LineSeries::new(points.iter().copied(), colour.filled().stroke_width(2)).point_size(3);
        let sample = move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2));
        chart.draw_series(line)?.label(*name).legend(sample);
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(FONT)
        .background_style(WHITE)
        .draw()?;
    Ok(page.present()?)
}
