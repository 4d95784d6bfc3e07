//! The user's login for a registry, from where the reference CLI, Docker and Podman keep it.

use std::env;

use docker_credential::{CredentialRetrievalError as Missing, DockerCredential};
use oci_client::secrets::RegistryAuth;

use crate::error::Fault;

/// The user name with which Azure's registries, the ones that issue identity tokens, take one.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

pub(crate) fn find(registry: &str) -> Result<RegistryAuth, Fault> {
    let listed = env::var("DEVCONTAINERS_OCI_AUTH").unwrap_or_default();
    for login in listed.split(',') {
        if let [host, user, token] = login.splitn(3, '|').collect::<Vec<_>>()[..]
            && host == registry
        {
            return Ok(RegistryAuth::Basic(user.to_owned(), token.to_owned()));
        }
    }
    let mut broken = None;
    for lookup in [
        docker_credential::get_credential,
        docker_credential::get_podman_credential,
    ] {
        match lookup(registry) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                return Ok(RegistryAuth::Basic(user, password));
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                return Ok(RegistryAuth::Basic(TOKEN_USER.into(), token));
            }
            Err(
                Missing::NoCredentialConfigured
                | Missing::ConfigNotFound
                | Missing::ConfigReadError,
            ) => {}
            // Its output is not shown, since that is where it prints secrets.
            Err(Missing::HelperFailure { helper, .. }) => {
                broken = Some(format!("`{helper}` gave none"))
            }
            Err(other) => broken = Some(other.to_string()),
        }
    }
    match (env::var("GITHUB_TOKEN"), broken) {
        (Ok(token), _) if registry == "ghcr.io" => Ok(RegistryAuth::Basic("token".into(), token)),
        (_, Some(why)) => Err(Fault::Credentials(why)),
        (_, None) => Ok(RegistryAuth::Anonymous),
    }
}
