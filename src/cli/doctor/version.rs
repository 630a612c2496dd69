//! Whether the hub runs a KubeFleet that fleetgate supports.

use super::agent::Agent;
use super::examination::Examination;
use crate::api::{Catalog, PLACEMENT_GROUP};
use crate::check::audit::Topic;
use crate::hub::Hub;
use crate::hub::discovery::Discovery;

const OLDEST_SUPPORTED: [u32; 3] = [0, 3, 1];
const UPGRADE: &str = "Upgrade KubeFleet and its CRDs to v0.3.1 or later. Until then, verdicts may be wrong.";
const NEXT_GROUP: &str = "placement.kubefleet.dev";

pub async fn examine(hub: &Hub, agents: &[Agent], found: &mut Examination) {
    match Discovery::new(hub.clone()).refresh().await {
        Ok(catalog) => examine_apis(&catalog, found),
        Err(error) => found.unchecked(Topic::Version, error),
    }
    let tagged: Vec<_> =
        agents.iter().filter_map(|agent| Some((agent, tagged_version(agent.image.as_deref()?)?))).collect();
    if tagged.is_empty() {
        let why = "no hub agent's image with a version for its tag was found, and its CRDs do not tell v0.3.0 from v0.3.1";
        found.unchecked(Topic::Version, why);
    }
    for (agent, [major, minor, patch]) in
        tagged.into_iter().filter(|(_, version)| *version < OLDEST_SUPPORTED)
    {
        let message = format!(
            "its image is tagged v{major}.{minor}.{patch}, which is older than any supported version"
        );
        found.warning(Topic::Version, &agent.title, &message, UPGRADE);
    }
}

fn examine_apis(catalog: &Catalog, found: &mut Examination) {
    // No API states KubeFleet's version, but this one came with v0.3.0.
    if !catalog.versions(PLACEMENT_GROUP, "ResourcePlacement").any(|served| served.version == "v1") {
        let message = "ResourcePlacement is not served at v1, so these CRDs are older than KubeFleet v0.3";
        found.warning(Topic::Version, &format!("API group {PLACEMENT_GROUP}"), message, UPGRADE);
    }
    if catalog.kinds.iter().any(|served| served.group == NEXT_GROUP) {
        found.warning(
            Topic::Version,
            &format!("API group {NEXT_GROUP}"),
            "fleetgate does not see its placements, so no rule, approval, freeze or check binds them",
            "Grant write access to this group only to those who may release without a RolloutPolicy.",
        );
    }
}

fn tagged_version(image: &str) -> Option<[u32; 3]> {
    let without_digest = image.split('@').next()?;
    let (_, tag) = without_digest.rsplit_once(':')?;
    let mut numbers = tag.strip_prefix('v').unwrap_or(tag).split(['.', '-']).map(|part| part.parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next()??])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_tag_of_three_numbers_is_a_version() {
        for (image, version) in [
            ("example.com:5000/hub-agent:v0.3.0", Some([0, 3, 0])),
            ("hub-agent:0.10.2-rc.1@sha256:00", Some([0, 10, 2])),
            ("example.com:5000/hub-agent", None),
            ("hub-agent:v0.3", None),
            ("hub-agent:latest", None),
            ("hub-agent@sha256:00", None),
        ] {
            assert_eq!(tagged_version(image), version, "{image}");
        }
    }
}
