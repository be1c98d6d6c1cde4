//! OAuth for a server at an address. rmcp runs the flows; this supplies the client's identity, the scopes and the store.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig, WWWAuthenticateParams,
};

use super::callback::Callback;
use super::http;
use super::plan::Plan;
use super::tokens::{Stored, Tokens};
use crate::process;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(600);

pub async fn manager(plan: &Plan) -> Result<AuthorizationManager> {
    // A company's sign-on is often at a private address. Loopback and link-local ones stay refused.
    let mut manager = AuthorizationManager::new_allowing_private_addresses(http::url(plan)?).await?;
    if !plan.config.network.ca_files.is_empty() || plan.config.network.variables.is_customized() {
        manager.with_client(http::client(plan, true)?)?;
    }
    Ok(manager)
}

pub fn words(scopes: Option<&str>) -> Vec<String> {
    scopes.unwrap_or_default().split_whitespace().map(Into::into).collect()
}

/// What gives a connection its tokens and refreshes them. None if nobody has logged in.
pub async fn stored_login(plan: &Plan) -> Result<Option<AuthorizationManager>> {
    let tokens = Tokens::of(plan);

    let Stored { issuer: Some(issuer), credentials: Some(credentials), client_secret, .. } = tokens.read() else {
        return Ok(None);
    };
    if plan.written.has_own_key() || plan.written.oauth.is_unattended() {
        return Ok(None);
    }
    let mut manager = manager(plan).await?;
    manager.set_metadata(issuer);
    manager.set_credential_store(tokens);
    let mut client = OAuthClientConfig::new(credentials.client_id, http::url(plan)?);
    client.client_secret = client_secret.or_else(|| plan.written.oauth.client_secret.clone());
    manager.configure_client(client)?;
    Ok(Some(manager))
}

/// The code flow. `show` is given the address to visit; `pasted` may bring the address that the browser ended on.
/// The earlier login stays until this one has worked.
pub async fn log_in(plan: &Plan, show: impl FnOnce(&str), pasted: impl Future<Output = String>) -> Result<()> {
    let (tokens, oauth) = (Tokens::of(plan), &plan.written.oauth);
    let earlier = tokens.read();
    let mut manager = manager(plan).await?;
    let issuer = manager.resolve_metadata_from_challenge(earlier.challenge.as_deref()).await?.metadata;
    manager.set_metadata(issuer.clone());
    let fresh = InMemoryCredentialStore::new();
    manager.set_credential_store(fresh.clone());

    let callback = Callback::open(oauth.callback_port).await?;
    let mut request = AuthorizationRequest::new(&callback.address).with_application_type("native");
    request.scopes = scopes(plan, &earlier, &manager).await?;
    (request.client_id, request.client_secret) = (oauth.client_id.clone(), oauth.client_secret.clone());
    request.client_metadata_url.clone_from(&oauth.client_metadata_url);
    let mut client_secret = None;
    // Registering is done here, since rmcp does not hand back the secret that later refreshes need.
    if request.client_id.is_none() && !(request.client_metadata_url.is_some() && takes_documents(&issuer)) {
        let scopes: Vec<_> = request.scopes.iter().map(String::as_str).collect();
        let client = manager.register_client("triptych", &callback.address, &scopes).await;
        let client = client.context("Cannot register as a client. If you were given one, set oauth.client_id")?;
        client_secret.clone_from(&client.client_secret);
        (request.client_id, request.client_secret) = (Some(client.client_id), client.client_secret);
    }
    let session =
        AuthorizationSession::new(manager, request.with_initial_scope_selection()).await.map_err(|(_, error)| error)?;

    let address = Url::parse(session.get_authorization_url())?;
    // The opener would also start programs and open files.
    ensure!(matches!(address.scheme(), "http" | "https"), "The server's login page is not a web address");
    show(address.as_str());
    let _ = process::open_browser(address.as_str());
    let arrival = async {
        tokio::select! { url = callback.wait(&address) => url, url = pasted => url }
    };
    let ended_on =
        tokio::time::timeout(LOGIN_TIMEOUT, arrival).await.ok().context("Nobody logged in for ten minutes")?;
    let query = Url::parse(ended_on.trim()).context("That is not an address")?;
    let refusal: Vec<_> =
        query.query_pairs().filter(|(name, _)| name.starts_with("error")).map(|(_, said)| said).collect();
    ensure!(refusal.is_empty(), "The login was refused: {}", refusal.join(": "));
    session.handle_callback_url(query.as_str()).await?;

    let credentials = fresh.load().await?;
    tokens.change(|stored| {
        (stored.challenge, stored.issuer) = (None, Some(issuer));
        (stored.client_secret, stored.credentials) = (client_secret, credentials);
    })
}

fn takes_documents(issuer: &AuthorizationMetadata) -> bool {
    issuer.additional_fields.get("client_id_metadata_document_supported").is_some_and(|takes| takes == true)
}

/// The configured scopes or else the server's. After a refusal for too narrow a scope, the earlier ones and more.
async fn scopes(plan: &Plan, earlier: &Stored, manager: &AuthorizationManager) -> Result<Vec<String>> {
    let mut scopes = words(plan.written.oauth.scopes.as_deref());
    let challenge = WWWAuthenticateParams::parse(earlier.challenge.as_deref().unwrap_or_default(), &http::url(plan)?);
    if challenge.is_insufficient_scope() {
        scopes.extend(earlier.credentials.iter().flat_map(|credentials| credentials.granted_scopes.clone()));
        scopes.extend(words(challenge.scope.as_deref()));
        scopes.sort();
        scopes.dedup();
    }
    Ok(if scopes.is_empty() { manager.select_initial_scopes(&[]).await } else { scopes })
}
