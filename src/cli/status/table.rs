//! Every rollout, one to a line.

use jiff::Timestamp;

use super::text::{Row, tone_of};
use crate::cli::terminal::{Screen, Tone};
use crate::text::one_line;
use crate::view::{Concern, Counts, Rollout, age};

pub fn all(views: &[Rollout], now: Timestamp, screen: Screen) -> String {
    if views.is_empty() {
        return "No placements or runs found.\n".into();
    }
    let skipped = usize::from(views.iter().all(|view| view.namespace.is_none()));
    let head = ["NAMESPACE", "PLACEMENT", "RUN", "SNAPSHOT", "STATUS", "CLUSTERS", "AGE", "DETAIL"];
    let row = |view: &Rollout| {
        let plain = |text: String| (Tone::Plain, text);
        let run = match (&view.run, view.is_rolling) {
            (Some(_), _) => &view.name,
            (None, true) => "(rolling)",
            (None, false) => "-",
        };
        let Counts { done, total, .. } = view.clusters;
        let troubles = [(view.failing.len(), "failing"), (view.silent.len(), "without heartbeat")];
        let failing: String = troubles
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{count} {what}; "))
            .collect();
        let not_starting =
            if view.concern() == Some(Concern::Unreleased) { "a change is not starting; " } else { "" };
        vec![
            plain(view.namespace.clone().unwrap_or("-".into())),
            plain(one_line(&view.placement, 63)),
            plain(run.into()),
            plain(view.snapshot.map_or("-".into(), |index| index.to_string())),
            (tone_of(view.phase), format!("{:?}", view.phase)),
            plain(if view.clusters_known { format!("{done}/{total}") } else { "-".into() }),
            plain(view.created.map_or("-".into(), |created| age(created, now))),
            plain(one_line(&format!("{not_starting}{failing}{}", view.message), 80)),
        ]
    };
    let mut rows: Vec<Row> =
        vec![head[skipped..].iter().map(|&title| (Tone::Strong, title.into())).collect()];
    rows.extend(views.iter().map(|view| row(view).split_off(skipped)));
    // One line to a rollout: the last column gets what room the others leave.
    let widest = |at: usize| rows.iter().map(|row| row[at].1.chars().count() + 2).max().unwrap_or(0);
    let room = screen.width.saturating_sub((0..head.len() - skipped - 1).map(widest).sum());
    if screen.is_terminal {
        for row in &mut rows {
            if room < 12 {
                row.pop();
            } else if let Some((_, detail)) = row.last_mut()
                && detail.chars().count() > room
            {
                *detail = one_line(detail, room - 3);
            }
        }
    }
    Screen { width: usize::MAX, ..screen }.table("", &rows)
}
