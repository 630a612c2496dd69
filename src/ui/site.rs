//! Answers each request from the mirror. No request waits for the hub.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::Router;
use axum::response::{Html, IntoResponse, Response};
use http::request::Parts;
use http::{HeaderName, StatusCode, header};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::net::TcpListener;

use super::access::AccessGuard;
use super::address::{Query, Subject};
use super::pages::{self, Context, Page, frame};
use super::previews::Previews;
use crate::content::{ContentCache, Envelopes};
use crate::hub::mirror::Mirror;
use crate::hub::{self, Hub, settings};
use crate::release::snapshot::Filter;
use crate::rules::Settings;
use crate::view::{self, ViewContext};

const READ_SETTINGS_EVERY: Duration = Duration::from_secs(60);

const ASSETS: [(&str, &str, &str); 3] = [
    ("/page.css", "text/css; charset=utf-8", include_str!("assets/page.css")),
    ("/page.js", "text/javascript; charset=utf-8", include_str!("assets/page.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (header::ALLOW, "GET, HEAD"),
];

pub struct Options {
    pub namespace: Option<String>,
    /// Suggested commands need these to reach the same hub.
    pub flags: String,
    pub filter: Filter,
    /// In place of what the server states.
    pub envelopes: Option<Envelopes>,
}

pub struct Site {
    hub: Hub,
    guard: AccessGuard,
    options: Options,
    mirror: Arc<Mirror>,
    settings: Arc<ArcSwap<Settings>>,
    previews: Arc<Previews>,
}

impl Site {
    pub async fn start(hub: &Hub, guard: AccessGuard, options: Options) -> hub::Result<Self> {
        let mirror = Arc::new(Mirror::start(hub, options.namespace.as_deref()).await?);
        let settings =
            Arc::new(ArcSwap::from_pointee(Settings { envelopes: options.envelopes, ..Settings::default() }));
        let previews = Arc::new(Previews::new(hub, &mirror, &settings, options.filter.clone()));
        let site = Self { hub: hub.clone(), guard, options, mirror, settings, previews };
        site.read_settings().await;
        Ok(site)
    }

    pub async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        let site = Arc::new(self);
        let shared = Arc::clone(&site);
        let answer = async move |request: Parts| {
            let site = Arc::clone(&shared);
            // A large page takes long enough to hold up the watches.
            let answer = tokio::task::spawn_blocking(move || site.answer(&request)).await;
            (HEADERS, answer.or(Err(StatusCode::INTERNAL_SERVER_ERROR)))
        };
        let follow_settings = async {
            loop {
                tokio::time::sleep(READ_SETTINGS_EVERY).await;
                site.read_settings().await;
            }
        };
        tokio::select! {
            served = axum::serve(listener, Router::new().fallback(answer)) => served,
            () = site.mirror.monitor() => Ok(()),
            () = follow_settings => Ok(()),
        }
    }

    /// If they cannot be read, the last ones stay.
    async fn read_settings(&self) {
        if let Some(stated) = settings::read(&self.hub).await {
            let envelopes = self.options.envelopes.or(stated.envelopes);
            self.settings.store(Arc::new(Settings { envelopes, ..stated }));
        }
    }

    fn answer(&self, request: &Parts) -> Response {
        let path = match self.guard.admit(request) {
            Ok(path) => path,
            Err(refusal) => return refusal.into_response(),
        };
        if let Some((_, media_type, text)) = ASSETS.into_iter().find(|(name, ..)| *name == path) {
            return ([(header::CONTENT_TYPE, media_type)], text).into_response();
        }
        let context = Context {
            root: &self.guard.root,
            hub: &self.hub.url,
            namespace: self.options.namespace.as_deref(),
            flags: &self.options.flags,
            query: Query::parse(request.uri.query().unwrap_or_default()),
            now: Timestamp::now(),
            zone: TimeZone::system(),
        };
        let contact = self.mirror.contact();
        let page = if contact.current_at.is_none() {
            frame::loading()
        } else if let Some(subject) = Subject::parse(path) {
            self.page_of(&subject, &context)
        } else if matches!(path, "" | "/") {
            self.overview(&context)
        } else {
            frame::no_such_page(&context)
        };
        (page.status, Html(frame::document(page, &contact, &context))).into_response()
    }

    /// While the hub is out of reach no heartbeat arrives here, which says nothing of the members.
    fn as_of(&self, context: &Context) -> Timestamp {
        let contact = self.mirror.contact();
        contact.current_at.filter(|_| contact.is_behind).unwrap_or(context.now)
    }

    fn overview(&self, context: &Context) -> Page {
        let view_context = ViewContext {
            now: self.as_of(context),
            settings: &self.settings.load(),
            content: &ContentCache::default(),
        };
        let placements = self.mirror.placements();
        let views = placements
            .iter()
            .flat_map(|key| view::rollouts_without_advice(&self.mirror.model(key), view_context));
        pages::overview::page(&views.into_iter().collect::<Vec<_>>(), &self.mirror.left_out, context)
    }

    fn page_of(&self, subject: &Subject, context: &Context) -> Page {
        let missing = || {
            if self.mirror.covers(subject.kind(), subject.key()) {
                frame::not_found(subject, context)
            } else {
                frame::forbidden(subject, context)
            }
        };
        let Some(partial) = self.previews.model_of(subject) else { return missing() };
        let preview = self.previews.latest(subject);
        let settings = self.settings.load();
        let view_context =
            ViewContext { now: self.as_of(context), settings: &settings, content: &preview.content };
        let page = match subject {
            Subject::Run(key) => {
                let run = partial.seen().full_run(&key.name);
                run.map(|run| pages::run::page(run, &partial, &preview, view_context, context))
            }
            Subject::Placement(_) => pages::placement::page(&partial, &preview, view_context, context),
        };
        page.unwrap_or_else(missing)
    }
}
