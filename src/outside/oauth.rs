//! Bearer tokens by OAuth2 client credentials.

use std::time::{Duration, Instant};

use oauth2::basic::BasicClient;
use oauth2::{
    AuthType, ClientId, ClientSecret, HttpRequest, HttpResponse, RequestTokenError, Scope, TokenResponse,
    TokenUrl,
};
use reqwest::Client;
use tokio::sync::Mutex;

use super::call::{self, Fault};
use super::file::OAuth2Spec;

const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// For a token whose issuer does not say.
const USUAL_LIFE: Duration = Duration::from_mins(10);
const LONGEST_LIFE: Duration = Duration::from_hours(24);

pub struct Login {
    spec: OAuth2Spec,
    /// With when to renew it. Queries wait here, so that one of them asks for all.
    token: Mutex<Option<(String, Instant)>>,
}

impl Login {
    pub fn new(spec: OAuth2Spec) -> Self {
        Self { spec, token: Mutex::default() }
    }

    pub async fn token(&self, client: &Client) -> Result<String, Fault> {
        let mut known = self.token.lock().await;
        if let Some((token, _)) = known.as_ref().filter(|(_, renewal)| Instant::now() < *renewal) {
            return Ok(token.clone());
        }
        let (token, life) = self.ask(client).await?;
        *known = Some((token.clone(), Instant::now() + life.min(LONGEST_LIFE) / 2));
        Ok(token)
    }

    /// For a token that the source has refused.
    pub async fn forget(&self) {
        *self.token.lock().await = None;
    }

    async fn ask(&self, client: &Client) -> Result<(String, Duration), Fault> {
        let spec = &self.spec;
        let mut issuer = BasicClient::new(ClientId::new(spec.client_id.clone()))
            .set_token_uri(TokenUrl::from_url(spec.token_url.0.clone()))
            .set_auth_type(AuthType::RequestBody);
        if let Some(path) = &spec.client_secret_file {
            issuer = issuer.set_client_secret(ClientSecret::new(call::secret(path, "clientSecretFile")?));
        }
        let mut request =
            issuer.exchange_client_credentials().add_scopes(spec.scopes.iter().cloned().map(Scope::new));
        if let Some(path) = &spec.federated_token_file {
            request = request
                .add_extra_param("client_assertion_type", JWT_ASSERTION)
                .add_extra_param("client_assertion", call::secret(path, "federatedTokenFile")?);
        }
        let client = client.clone();
        match request.request_async(&move |request| exchange(client.clone(), request)).await {
            Ok(answer) => {
                Ok((answer.access_token().secret().clone(), answer.expires_in().unwrap_or(USUAL_LIFE)))
            }
            Err(RequestTokenError::Request(fault)) => Err(Fault::Issuer(fault.into())),
            Err(_) => Err(Fault::Issuer(Fault::NoToken.into())),
        }
    }
}

async fn exchange(client: Client, request: HttpRequest) -> Result<HttpResponse, Fault> {
    let request = reqwest::RequestBuilder::from_parts(client, request.try_into()?);
    Ok(HttpResponse::new(call::body(call::send(request, None).await?).await?))
}
