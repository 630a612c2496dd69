//! The AdmissionReview v1 wire format.
//!
//! Objects stay unparsed in the envelope, so that a review with a bad object can still be answered.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use k8s_openapi::api::authorization::v1::SubjectAccessReviewSpec;
use kube::core::Status;
use serde::{Deserialize, Serialize};

use super::parts::Parts;
use crate::text::one_line;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    pub uid: String,
    #[serde(borrow)]
    pub kind: GroupVersionKind<'a>,
    /// What the client sent, where the API server converted it for us.
    #[serde(borrow)]
    pub request_kind: Option<GroupVersionKind<'a>>,
    #[serde(default)]
    pub sub_resource: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub operation: Operation,
    #[serde(default)]
    pub user_info: User,
    #[serde(borrow, default, deserialize_with = "Parts::leniently")]
    pub object: Option<Parts<'a>>,
    #[serde(borrow, default, deserialize_with = "Parts::leniently")]
    pub old_object: Option<Parts<'a>>,
    pub dry_run: Option<bool>,
}

#[derive(Clone, Deserialize)]
pub struct GroupVersionKind<'a> {
    #[serde(borrow, default)]
    pub group: Cow<'a, str>,
    #[serde(borrow)]
    pub version: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub groups: Vec<String>,
    uid: Option<String>,
    extra: Option<BTreeMap<String, Vec<String>>>,
}

impl User {
    pub fn for_access_review(&self) -> SubjectAccessReviewSpec {
        let Self { username, groups, uid, extra } = self.clone();
        let user = Some(username);
        let groups = Some(groups);
        SubjectAccessReviewSpec { user, groups, uid, extra, ..Default::default() }
    }
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, String> {
        let not_a_review = |why: &str| {
            format!("the body is not an {API_VERSION} {KIND} with a request: {}", one_line(why, 300))
        };
        // Checking the whole body at once is much faster than letting the parser check each string.
        let body = str::from_utf8(body).map_err(|error| not_a_review(&error.to_string()))?;
        let review: Incoming =
            serde_json::from_str(body).map_err(|error| not_a_review(&error.to_string()))?;
        if review.api_version != API_VERSION || review.kind != KIND {
            return Err(not_a_review(&format!("it is a {} {}", review.api_version, review.kind)));
        }
        if review.request.uid.is_empty() {
            return Err(not_a_review("its uid is empty"));
        }
        Ok(review.request)
    }

    pub fn client_version(&self) -> &str {
        &self.request_kind.as_ref().unwrap_or(&self.kind).version
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run == Some(true)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outgoing {
    api_version: &'static str,
    kind: &'static str,
    response: Response,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub uid: String,
    pub allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_annotations: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

impl Response {
    pub fn allow(request: &Request) -> Self {
        Self { uid: request.uid.clone(), allowed: true, ..Self::default() }
    }

    pub fn deny(self, status: Status) -> Self {
        Self { allowed: false, status: Some(status), ..self }
    }

    pub fn with_patch(self, patch: &json_patch::Patch) -> Self {
        if patch.is_empty() {
            return self;
        }
        let patch =
            base64::engine::general_purpose::STANDARD.encode(serde_json::to_vec(patch).unwrap_or_default());
        Self { patch_type: Some("JSONPatch"), patch: Some(patch), ..self }
    }

    pub fn into_review(self) -> Vec<u8> {
        let review = Outgoing { api_version: API_VERSION, kind: KIND, response: self };
        // Nothing in it can fail to serialize.
        serde_json::to_vec(&review).unwrap_or_default()
    }
}
