//! Every rollout, one to a line.

use jiff::Timestamp;

use super::text::{Row, tone_of};
use crate::cli::terminal::{Screen, Tone};
use crate::text::one_line;
use crate::view::{self, Counts, Rollout, age};

pub fn all(views: &[Rollout], now: Timestamp, screen: Screen) -> String {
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
        let detail =
            view.remarks(now).into_iter().chain([view.message.clone()]).collect::<Vec<_>>().join("; ");
        vec![
            plain(view.namespace.clone().unwrap_or("-".into())),
            plain(one_line(&view.placement, 63)),
            plain(run.into()),
            plain(view.snapshot.map_or("-".into(), |index| index.to_string())),
            (tone_of(view.state()), view.state().1.into()),
            plain(if view.clusters_known { format!("{done}/{total}") } else { "-".into() }),
            plain(view.created.map_or("-".into(), |created| age(created, now))),
            plain(one_line(&detail, 160)),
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
    let broken = view::broken_members(views);
    let broken = broken.iter().map(|member| screen.paint(Tone::Bad, &format!("Member {member}")) + "\n");
    broken.collect::<String>() + &Screen { width: usize::MAX, ..screen }.table("", &rows)
}
