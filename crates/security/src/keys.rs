//! Certificates and private keys, from PEM files.
//!
//! Invariant: a message names the file, and shows nothing from inside it.

use std::path::Path;

use rowcast_fault::{Fault, Result};
use rustls::{
    RootCertStore,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{Error, PemObject},
    },
};

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found =
        found.and_then(|found| if found.is_empty() { Err(Error::NoItemsFound) } else { Ok(found) });
    found.map_err(|error| unreadable(path, "certificate", error))
}

pub(crate) fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .map_err(|error| unreadable(path, "unencrypted private key", error))
}

/// Those in the file, or else the system's.
pub(crate) fn roots(path: Option<&Path>) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match path {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    match roots.is_empty() {
        true => Err(Fault::settings(
            "there is no usable certificate to trust; name a PEM file of your CA's",
        )),
        false => Ok(roots),
    }
}

fn unreadable(path: &Path, wanted: &str, error: Error) -> Fault {
    Fault::settings(match error {
        Error::Io(error) => format!("cannot read {}: {error}", path.display()),
        _ => format!("{} holds no {wanted} in PEM form; make one with openssl", path.display()),
    })
}
