//! This build, on hubs that hold what the released builds stored. tests/released/README.md describes the files.

mod holds;
mod load;
mod policies;
mod record;
mod releases;
mod replica;
mod runs;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::support::{SCOPES, World};
use load::Upgraded;

/// The sink that recorded policies notify.
const SINK: &str = "audit";

#[derive(Clone, Copy, PartialEq)]
enum Build {
    At85205b3,
    AtFb976e1,
}

impl Build {
    const ALL: [Self; 2] = [Self::At85205b3, Self::AtFb976e1];

    fn commit(self) -> &'static str {
        match self {
            Self::At85205b3 => "85205b3",
            Self::AtFb976e1 => "fb976e1",
        }
    }

    fn recording(self, mode: Mode) -> PathBuf {
        let file = match mode {
            Mode::Guard => "guard.jsonl",
            Mode::Drive => "drive.jsonl",
        };
        fixture(self.commit()).join(file)
    }

    /// The names differ from build to build, so that the worlds of all builds fit on one hub.
    fn world_name(self, name: &str) -> String {
        if self == Self::At85205b3 { name.to_owned() } else { format!("{name}-{}", self.commit()) }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Guard,
    Drive,
}

impl Mode {
    const BOTH: [Self; 2] = [Self::Guard, Self::Drive];

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Guard => &[],
            Self::Drive => &["--loops=staged"],
        }
    }

    /// A hub has only one leader's Lease, so each hub gets that of another build.
    fn last_leader(self) -> Build {
        match self {
            Self::Guard => Build::At85205b3,
            Self::Drive => Build::AtFb976e1,
        }
    }

    /// The world of this name as one build recorded it, in both scopes.
    fn worlds_of(self, build: Build, name: &str) -> [World<'static>; 2] {
        SCOPES.map(|scope| World::empty(&self.upgraded().hub, scope, &build.world_name(name)))
    }

    /// The world of this name as each build recorded it, in both scopes.
    fn worlds(self, name: &str) -> Vec<World<'static>> {
        Build::ALL.into_iter().flat_map(|build| self.worlds_of(build, name)).collect()
    }

    /// Each test keeps to its own worlds on it.
    fn upgraded(self) -> &'static Upgraded {
        static HUBS: [OnceLock<Upgraded>; 2] = [OnceLock::new(), OnceLock::new()];
        HUBS[self as usize].get_or_init(|| Upgraded::start(self))
    }
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name)
}
