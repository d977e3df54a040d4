//! The credentials that change while the process runs. kube sees to those that do not.

use std::sync::Arc;

use http::HeaderValue;
use kube::config::AuthInfo;

use super::exec::ExecPlugin;
use super::token::TokenFile;

#[derive(Clone)]
pub(super) enum Credentials {
    File(Arc<TokenFile>),
    Plugin(ExecPlugin),
}

impl Credentials {
    /// Takes them out of `user`, if they are the ones that count there.
    pub(super) fn take_from(user: &mut AuthInfo) -> Result<Option<Self>, String> {
        if user.auth_provider.is_some() || user.username.is_some() || user.token.is_some() {
            return Ok(None);
        }
        Ok(match (user.token_file.take(), user.exec.take()) {
            (Some(path), _) => Some(Self::File(Arc::new(TokenFile::open(path.into())?))),
            (None, Some(config)) => Some(Self::Plugin(ExecPlugin::start(config)?)),
            (None, None) => None,
        })
    }

    pub(super) fn header(&self) -> Option<HeaderValue> {
        match self {
            Self::File(file) => Some(file.header()),
            Self::Plugin(plugin) => plugin.header(),
        }
    }

    /// The server has answered 401.
    pub(super) fn refused(&self) {
        match self {
            Self::File(file) => file.invalidate(),
            Self::Plugin(plugin) => plugin.renew(),
        }
    }
}
