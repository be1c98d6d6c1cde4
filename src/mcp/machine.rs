//! The OAuth grants that need no browser. Their token is fetched for each connection, and never stored.

use anyhow::{Context as _, Result};
use oauth2::{ClientSecret, TokenResponse};
use rmcp::transport::auth::enterprise::{EmaAuthorizationServer, EmaClientAuthentication, EmaExchangeRequest};
use rmcp::transport::auth::{ClientCredentialsConfig, JwtSigningAlgorithm, default_oauth_http_client};

use super::plan::Plan;
use super::{http, oauth};
use crate::paths;

/// No RSA key in PEM is shorter, and no P-256 key as long.
const RSA_KEY_BYTES: usize = 600;

pub async fn token(plan: &Plan) -> Result<String> {
    let settings = plan.written.oauth.clone();
    let client_id = settings.client_id.context("oauth.client_id is missing")?;
    let (scopes, address) = (oauth::words(settings.scopes.as_deref()), http::url(plan)?.to_string());
    let mut manager = oauth::manager(plan).await?;
    let issuer = manager.resolve_metadata().await?.metadata;

    if let Some(provider) = settings.identity_provider {
        let secret = settings.client_secret.map(ClientSecret::new);
        let own = EmaAuthorizationServer::new(issuer.issuer.unwrap_or_default(), issuer.token_endpoint, client_id)
            .with_client_authentication(
                secret.map_or(EmaClientAuthentication::None, EmaClientAuthentication::ClientSecretBasic),
            );
        let company = EmaAuthorizationServer::new(provider.issuer, provider.token_endpoint, provider.client_id);
        let request = EmaExchangeRequest::new_with_id_token(company, own, &address, &provider.id_token);
        let client = default_oauth_http_client()?;
        return Ok(request.with_scopes(scopes).exchange(&client, &client).await?.access_token.into_secret());
    }

    let resource = Some(address);
    let credentials = match (settings.client_secret, settings.private_key_file) {
        (Some(client_secret), _) => {
            ClientCredentialsConfig::ClientSecret { client_id, client_secret, scopes, resource }
        }
        (None, file) => {
            let file = file.context("oauth.client_secret or oauth.private_key_file is missing")?;
            let file = paths::absolute(&file, &plan.dir, plan.config.policy.home());
            let signing_key = std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let signing_algorithm =
                if signing_key.len() < RSA_KEY_BYTES { JwtSigningAlgorithm::ES256 } else { JwtSigningAlgorithm::RS256 };
            ClientCredentialsConfig::PrivateKeyJwt {
                client_id,
                signing_key,
                signing_algorithm,
                token_endpoint_audience: None,
                scopes,
                resource,
            }
        }
    };
    manager.set_metadata(issuer);
    manager.validate_client_credentials_metadata(&credentials)?;
    manager.configure_client_credentials(&credentials)?;
    // rmcp's future for this cannot move between threads.
    let runtime = tokio::runtime::Handle::current();
    let exchange = move || runtime.block_on(manager.exchange_client_credentials(&credentials));
    Ok(tokio::task::spawn_blocking(exchange).await??.access_token().secret().clone())
}
