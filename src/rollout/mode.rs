//! How the operator runs fleetgate.

use serde::{Deserialize, Serialize};

use crate::api::Placement;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// Deny nothing, change nothing, and report what would have been refused.
    Observe,
    Enforce(Loops),
    /// Every run and binding that is created is taken to come from a backup, and the loops are paused.
    Restore(Loops),
}

/// What fleetgate drives. With neither of the first two, KubeFleet's controllers move the clusters: guard mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Loops {
    pub staged: bool,
    pub rolling: Option<RollingScope>,
    /// The leader creates runs for changes, catches clusters up and deletes old runs. It works with either run controller.
    #[serde(default, rename = "autoRelease")]
    pub auto_release: bool,
}

/// Which placements the rolling loop takes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RollingScope {
    Annotated,
    All,
}

impl Default for Mode {
    fn default() -> Self {
        Self::Enforce(Loops::default())
    }
}

impl Mode {
    /// The loops that this hub relies on, even while they are paused.
    pub fn loops(self) -> Loops {
        match self {
            Self::Observe => Loops::default(),
            Self::Enforce(loops) | Self::Restore(loops) => loops,
        }
    }

    /// The loops that the leader runs now. `None` while it may not change any run or binding.
    pub fn running_loops(self) -> Option<Loops> {
        match self {
            Self::Enforce(loops) => Some(loops),
            Self::Observe | Self::Restore(_) => None,
        }
    }

    pub fn drives_runs(self) -> bool {
        self.loops().staged
    }
}

impl Loops {
    /// Whether the rolling loop takes this placement.
    pub fn rolls(self, placement: &Placement) -> bool {
        let is_taken = match self.rolling {
            None => false,
            Some(RollingScope::Annotated) => placement.is_rolled_by_annotation(),
            Some(RollingScope::All) => !placement.is_staged(),
        };
        is_taken && !placement.metadata.is_deleting()
    }
}
