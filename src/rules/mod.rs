//! Pure admission decisions: a request and what is known of the fleet go in; findings or a patch come out.

mod actor;
mod approval;
mod binding;
mod churn;
pub mod claim;
pub mod commands;
pub mod decode;
mod finding;
pub mod git;
pub mod hold;
pub mod links;
pub mod mutate;
mod placement;
mod policy;
mod request;
mod run;
mod run_plan;
mod run_status;
mod strategy;
mod table;
#[cfg(test)]
mod tests;

pub use finding::{Finding, Settings, Verdict};
pub use request::{Change, Context, Subject};
pub use run::{active_rival, pending_rival};
pub use table::{Basis, Level, Rule};

use crate::api::meta::Meta;
use crate::api::names::LABEL_LENGTH;
use crate::text::quoted;
use finding::Findings;

pub fn judge(subject: &Subject, context: Context) -> Verdict {
    context.settings.verdict(Findings::of(|out| match subject {
        Subject::Placement(change) => placement::check(change, context, out),
        Subject::Strategy(change) => strategy::check(change, context, out),
        Subject::RolloutPolicy(change) => policy::check(change, context, out),
        Subject::Run(change) => run::check(change, context, out),
        Subject::RunStatus(change) => run_status::check(change, context.fleet, out),
        Subject::Approval(change) => approval::check(change, context, out),
        Subject::ApprovalStatus(change) => approval::check_status(change, context, out),
        Subject::Binding(change) => binding::check(change, context, out),
        Subject::MemberCluster(change) => churn::check_member(change, context, out),
        Subject::Eviction(change) => churn::check_eviction(change, context, out),
    }))
}

fn check_name_length(meta: &Meta, out: &mut Findings) {
    let length = meta.name.len();
    if length > LABEL_LENGTH {
        let message =
            format!("the name has {length} characters, and must fit a label of {LABEL_LENGTH}. Shorten it");
        out.add(Rule::NameTooLong, "metadata.name", message);
    }
}

/// The scheduler builds binding names, which cannot hold a dot, from the start of this name.
fn check_no_dot(name: &str, prefix: usize, field: &str, out: &mut Findings) {
    if name.chars().take(prefix).any(|c| c == '.') {
        let name = quoted(name);
        let message = format!(
            "the dot in {name} would make binding names invalid, so scheduling would fail. Use a dash"
        );
        out.add(Rule::NameHasDot, field, message);
    }
}
