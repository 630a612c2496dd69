//! `history -o csv`.

use csv::{QuoteStyle, WriterBuilder};

use crate::api::Key;
use crate::text::one_line;
use crate::view::Release;

const COLUMNS: [&str; 15] = [
    "namespace",
    "placement",
    "run",
    "created",
    "ended",
    "snapshot",
    "strategy",
    "restores",
    "changes",
    "phase",
    "action",
    "user",
    "time",
    "stage",
    "note",
];

/// One row for each thing that someone did to a run.
pub fn of_releases(placement: &Key, releases: &[Release]) -> anyhow::Result<String> {
    // Where the semicolon separates cells, one that is not in quotes could begin a formula.
    let mut csv = WriterBuilder::new().quote_style(QuoteStyle::Always).from_writer(Vec::new());
    csv.write_record(COLUMNS)?;
    for release in releases {
        for deed in &release.audit_trail {
            csv.write_record([
                cell(placement.namespace.as_ref()),
                cell(Some(&placement.name)),
                cell(Some(&release.run)),
                cell(release.created),
                cell(release.ended),
                cell(release.snapshot),
                cell(Some(&release.strategy)),
                cell(release.restores.as_ref()),
                cell(release.changes.as_ref()),
                format!("{:?}", release.phase),
                format!("{:?}", deed.action),
                cell(deed.user.as_ref()),
                cell(deed.time),
                cell(deed.stage.as_ref()),
                cell(deed.note.as_ref()),
            ])?;
        }
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}

/// An apostrophe goes before whatever a spreadsheet would take for a formula.
fn cell(value: Option<impl ToString>) -> String {
    let text = one_line(&value.map(|value| value.to_string()).unwrap_or_default(), usize::MAX);
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_begins_a_formula_or_a_line() {
        let cells = ["=1+1", "\t@SUM(A1)", " -2", "+x", "a\r\n=b", "a=b"].map(|text| cell(Some(text)));
        assert_eq!(cells, ["'=1+1", "' @SUM(A1)", "' -2", "'+x", "a  =b", "a=b"]);
    }
}
