//! Pure admission decisions: a request and what is known of the hub go in; findings or a patch come out.

mod actor;
mod approval;
pub mod auto_release;
mod binding;
mod churn;
pub mod claim;
pub mod comeback;
mod confirmations;
pub mod decode;
mod defaults;
mod deletion;
mod disruption;
mod envelope;
pub mod fields;
mod finding;
pub mod git;
pub mod hold;
pub mod links;
mod members;
mod missing_fields;
pub mod mutate;
mod overrides;
mod placement;
mod policy;
pub mod release;
mod removal;
mod request;
pub mod restore;
mod run;
mod run_plan;
mod run_status;
mod strategy;
mod table;
#[cfg(test)]
mod tests;

pub use finding::{EndpointNames, Finding, Settings, Verdict};
pub use request::{Change, Context, Subject};
pub use run::{active_rival, claim_undecided, obstacle_to_start, pending_rival};
pub use table::{Basis, Level, Rule, Trait};

use fields::{check_name_length, check_no_dot};
use finding::Findings;

pub fn judge(subject: &Subject, context: Context) -> Verdict {
    context.settings.verdict(Findings::of(|out| match subject {
        Subject::Placement(change) => placement::check(change, context, out),
        Subject::Strategy(change) => strategy::check(change, context, out),
        Subject::RolloutPolicy(change) => policy::check(change, context, out),
        Subject::Run(change) => run::check(change, context, out),
        Subject::RunStatus(change) => run_status::check(change, context, out),
        Subject::Approval(change) => approval::check(change, context, out),
        Subject::ApprovalStatus(change) => approval::check_status(change, context, out),
        Subject::Binding(change) => binding::check(change, context, out),
        Subject::MemberCluster(change) => {
            churn::check_member(change, context, out);
            members::check_annotation(change, context, out);
            overrides::check_member(change, context, out);
        }
        Subject::Eviction(change) => disruption::check_eviction(change, context, out),
        Subject::Budget(change) => disruption::check_budget(change, context, out),
        Subject::Override(change) => overrides::check(change, context, out),
        Subject::Envelope(change) => envelope::check(change, context, out),
    }))
}
