//! `ClusterResourceEnvelope` and `ResourceEnvelope`, which carry objects that must not act on the hub.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{FleetObject, HasMeta, Kind, Meta};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Envelope {
    #[serde(default)]
    pub metadata: Meta,
    pub data: Map<String, Value>,
}

impl HasMeta for Envelope {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}

impl FleetObject for Envelope {
    const KIND: Kind = Kind::Envelope;
}
