//! fleetgate's commands, run as a user would run them.

use std::process::{Command, Stdio};

use serde_json::Value;

use super::{FLEETGATE, Hub, Scope, World};

#[derive(Debug)]
#[must_use]
pub struct Printed {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Printed {
    pub fn of(command: &mut Command) -> Self {
        let output = command.stdin(Stdio::null()).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), out, err }
    }

    /// Returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) {
        assert!(self.code == Some(1) && parts.iter().all(|part| self.err.contains(part)), "{self:#?}");
    }
}

impl Hub {
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(FLEETGATE);
        command.env("KUBECONFIG", self.dir.join("kubeconfig")).args(arguments);
        command
    }
}

impl World<'_> {
    /// With `-n` in the namespaced scope.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.hub.command(arguments);
        command.args(["-n", &self.name].into_iter().filter(|_| self.scope == Scope::Namespaced));
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Printed {
        Printed::of(&mut self.command(arguments))
    }
}
